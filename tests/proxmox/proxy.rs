//! The proxy variables, which the HTTP library reads from the process.

use std::io::{BufRead, BufReader, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::mpsc;

use crate::block;
use crate::site::Site;

const VERSION: &str = r#"data "proxmox_version" "this" {}"#;

/// Tunnels every `CONNECT` to `server`, and reports where each asked to go.
fn start_proxy(server: String) -> (String, mpsc::Receiver<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let (report, asked) = mpsc::channel();
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let lines = BufReader::new(&client).lines().map_while(Result::ok);
            let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            report.send(head[0].clone()).unwrap();
            let upstream = TcpStream::connect(&server).unwrap();
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
            for (from, to) in [(&client, &upstream), (&upstream, &client)] {
                let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
                std::thread::spawn(move || {
                    let _ = std::io::copy(&mut from, &mut to);
                    to.shutdown(Shutdown::Write)
                });
            }
        }
    });
    (url, asked)
}

#[test]
fn the_proxy_variables_apply() {
    let site = Site::start();
    let server = site.endpoint().replace("https:", "").replace('/', "");
    let (proxy, asked) = start_proxy(server.clone());
    let mut project = site.project(VERSION);
    project.set_env("HTTPS_PROXY", &proxy);
    project.run(&["plan"]).ok();
    assert_eq!(asked.try_iter().next(), None, "the lab's NO_PROXY covers loopback");

    for name in ["NO_PROXY", "no_proxy"] {
        project.set_env(name, "");
    }
    project.run(&["plan"]).ok();
    assert_eq!(asked.try_iter().last(), Some(format!("CONNECT {server} HTTP/1.1")));

    project.set_env("HTTPS_PROXY", "");
    project.write(
        &(block(r#"provider "proxmox""#, &format!("pm_proxy_server = \"{proxy}\"")) + VERSION),
    );
    project.run(&["plan"]).ok();
    assert!(asked.try_iter().next().is_some());
}

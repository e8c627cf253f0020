//! The cost of being a provider at all.

use std::io::{BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};

use crate::support::World;
use crate::support::web::Authority;
use crate::{Subject, medians, report, seconds, tools};

pub fn handshake(subject: &Subject) {
    let client = Authority::generate().pem();
    let start = |program: &Path| {
        let folder = tempfile::tempdir().unwrap();
        let mut command = Command::new(program);
        command.arg0("terraform-provider-talos").env("TMPDIR", folder.path());
        command.env(
            "TF_PLUGIN_MAGIC_COOKIE",
            "d602bf8f470bc67ca7faa0386276bbdd4330efaf76d1a219cb4d6991ca9872b2",
        );
        command.envs([("PLUGIN_PROTOCOL_VERSIONS", "5,6"), ("PLUGIN_CLIENT_CERT", &client)]);
        let (mut child, mut line) = (None, String::new());
        let time = seconds(|| {
            let started =
                child.insert(command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap());
            BufReader::new(started.stdout.as_mut().unwrap()).read_line(&mut line).unwrap()
        });
        assert!(line.contains("|grpc|"), "{line}");
        let mut child = child.unwrap();
        child.kill().and_then(|()| child.wait()).unwrap();
        time
    };
    let only_entry = |folder: &Path| folder.read_dir().unwrap().next().unwrap().unwrap().path();
    let null = tools().join("main/plugins/registry.terraform.io/hashicorp/null");
    let null = only_entry(&only_entry(&only_entry(&null)));
    let [ours, go] = medians(41, [&|| start(&subject.0), &|| start(&null)]);
    report(
        "Start to handshake, against null",
        ours / go,
        0.5,
        &format!("{:.1} and {:.1} ms", ours * 1e3, go * 1e3),
    );
}

pub fn many_resources(subject: &Subject) {
    let world = World::start();
    let [ours, null, floor] = [
        (
            "talos_image_factory_schematic",
            "schematic = \"customization: {extraKernelArgs: [a=${count.index}]}\"",
        ),
        ("null_resource", "triggers = { a = count.index }"),
        ("terraform_data", "input = count.index"),
    ]
    .map(|(kind, argument)| {
        let project = subject
            .project(&world, &format!("resource \"{kind}\" \"a\" {{\ncount = 500\n{argument}\n}}"));
        move || seconds(|| project.run(&["plan"]).ok())
    });
    let [ours, null, floor] = medians(5, [&ours, &null, &floor]);
    let detail = format!("{ours:.2} and {null:.2} s; {:.2} times terraform_data", ours / floor);
    report("Plan of 500 schematics, against null_resource", ours / null, 0.7, &detail);
}

//! A web server for files, as a task on the test's clock.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use axum::Router;
use axum::http::header::CONTENT_DISPOSITION;
use axum::http::{StatusCode, Uri};
use axum::serve::ListenerExt;
use slipway_driver::Clock;
use tokio::net::TcpListener;

pub struct Web {
    origin: String,
    files: Arc<Mutex<BTreeMap<String, Vec<u8>>>>,
}

impl Web {
    pub fn start(clock: &Clock) -> Self {
        let listener = clock.wait(TcpListener::bind("127.0.0.1:0")).unwrap();
        let origin = format!("http://{}", listener.local_addr().unwrap());
        let web = Self { origin, files: Arc::default() };
        let files = web.files.clone();
        let serve = move |uri: Uri| async move {
            let bytes = files.lock().unwrap().get(&uri.to_string()[1..]).cloned();
            let name = uri.query().and_then(|query| query.strip_prefix("as="));
            let header = name.map(|name| [(CONTENT_DISPOSITION, format!("filename={name}"))]);
            bytes.map(|bytes| (header, bytes)).ok_or(StatusCode::NOT_FOUND)
        };
        // Nagle's delay passes in real time.
        let listener = listener.tap_io(|socket| socket.set_nodelay(true).unwrap());
        clock.spawn(axum::serve(listener, Router::new().fallback(serve)).into_future());
        web
    }

    /// Returns the file's URL. With `?as=NAME` at its end, the server suggests that name.
    pub fn publish(&self, name: &str, bytes: &[u8]) -> String {
        self.files.lock().unwrap().insert(name.into(), bytes.into());
        format!("{}/{name}", self.origin)
    }

    pub fn withdraw(&self, name: &str) {
        self.files.lock().unwrap().remove(name);
    }
}

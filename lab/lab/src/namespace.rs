//! A network namespace with no route out, for the parts of the lab that run real services.

use std::cell::Cell;
use std::fs::File;
use std::io;
use std::marker::PhantomData;
use std::os::fd::AsRawFd;
use std::process::Command;
use std::sync::MutexGuard;

use anyhow::{Context, Result, ensure};

thread_local! {
    static ENTERED: Cell<bool> = const { Cell::new(false) };
}

/// Keeps the calling thread in a new network namespace, which holds only loopback, until dropped.
///
/// Every thread, process and socket that the thread makes is inside too. So enter it first, then
/// build a Tokio runtime, and start the lab with `block_on`.
pub struct Namespace {
    outside: File,
    _stays_on_its_thread: PhantomData<MutexGuard<'static, ()>>,
}

impl Namespace {
    #[allow(unsafe_code)]
    pub fn enter() -> Result<Self> {
        ensure!(!Self::is_entered(), "this thread is in the namespace of another lab");
        let outside = File::open("/proc/thread-self/ns/net")?;
        // SAFETY: a new network namespace changes neither memory nor file descriptors.
        if unsafe { libc::unshare(libc::CLONE_NEWNET) } != 0 {
            return Err(io::Error::last_os_error())
                .context("cannot make a network namespace, which needs root");
        }
        ENTERED.set(true);
        let namespace = Self { outside, _stays_on_its_thread: PhantomData };
        let status = Command::new("ip").args(["link", "set", "lo", "up"]).status();
        ensure!(status.context("cannot run ip (iproute2)")?.success(), "cannot bring up loopback");
        Ok(namespace)
    }

    /// Whether the calling thread has entered one.
    pub fn is_entered() -> bool {
        ENTERED.get()
    }
}

impl Drop for Namespace {
    #[allow(unsafe_code)]
    fn drop(&mut self) {
        // SAFETY: the descriptor is open, and only this thread's network namespace changes.
        if unsafe { libc::setns(self.outside.as_raw_fd(), libc::CLONE_NEWNET) } == 0 {
            ENTERED.set(false);
        }
    }
}

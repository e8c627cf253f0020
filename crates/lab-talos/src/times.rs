//! How long things take. Each is far shorter than on a real machine, whose figure is beside it, but
//! they keep their order, and a client that has just begun to poll looks again after 50 ms.

use std::time::Duration;

const fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}

/// Milliseconds: a controller reacts, or a service passes through a state.
pub const MOMENT: Duration = ms(150);

/// Tens of seconds.
pub const BOOT: Duration = ms(600);
/// Tens of seconds.
pub const INSTALL: Duration = ms(500);
/// A few seconds: the API answers before /var is mounted and the container runtime is up.
pub const MOUNT: Duration = ms(200);
/// 3 s.
pub const STOP_WORKER_PODS: Duration = ms(300);
/// 34 to 43 s.
pub const STOP_CONTROL_PLANE_PODS: Duration = ms(2000);
/// Seconds, after the API has gone.
pub const WIPE: Duration = ms(500);
/// 10 s, before the reboot that follows a fatal error.
pub const FATAL_ERROR: Duration = ms(1000);

/// 5 to 60 s.
pub const PULL: Duration = ms(600);
/// Over two minutes: a service asks six times for an image that is not found.
pub const PULL_RETRIES: Duration = ms(5000);

/// 1 s: a program that refuses its flags runs this long.
pub const REFUSAL: Duration = ms(300);
/// 1 s.
pub const SERVICE_STOP: Duration = ms(300);
/// 5 s.
pub const SERVICE_RESTART: Duration = ms(500);

/// 5 s.
pub const ETCD_FIRST_CHECK: Duration = ms(500);
/// 20 s.
pub const ETCD_CHECK_PERIOD: Duration = ms(1500);
/// 3 s.
pub const ETCD_JOIN_RETRY: Duration = ms(300);
/// 15 s.
pub const ETCD_PROMOTION_RETRY: Duration = ms(800);
/// Seconds, for 100 MB.
pub const SNAPSHOT_UPLOAD: Duration = ms(300);
/// Longer than the upload.
pub const SNAPSHOT_RESTORE: Duration = ms(750);

/// 1 s.
pub const KUBELET_RESTART: Duration = ms(250);
/// 2 s.
pub const KUBELET_FIRST_CHECK: Duration = ms(400);
/// 5 s: the first start of a boot fails the first check.
pub const KUBELET_FIRST_START: Duration = ms(600);
/// 5 s.
pub const KUBELET_CHECK_PERIOD: Duration = ms(500);
/// Up to 20 s: a running kubelet notices that Talos wants other static pods.
pub const KUBELET_DELAY: Duration = ms(1500);
/// 2 s: a Node is not Ready at first.
pub const POD_NETWORK: Duration = ms(300);

/// 15 s: Talos asks the kubelet about its static pods.
pub const POD_STATUS_PERIOD: Duration = ms(800);
/// 5 s: the container of a pod that has been replaced runs on.
pub const CONTAINER_STOP: Duration = ms(500);
/// 5 s.
pub const CONTAINER_START: Duration = ms(500);
/// 5 s.
pub const STARTUP_PROBE: Duration = ms(500);
/// 10 s, which doubles with each failure.
pub const FIRST_BACK_OFF: Duration = ms(750);
/// 5 minutes.
pub const LONGEST_BACK_OFF: Duration = ms(6000);

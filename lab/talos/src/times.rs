//! How long things take. Each is far shorter than on a real machine, whose figure is beside it, but
//! they keep their order. What takes Talos a second or more takes at least 600 ms, and so outlasts
//! one poll of a client that looks twice a second.

use std::time::Duration;

const fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}

/// How often the lab looks at what cannot notify it. Slowing the lab down leaves it as it is.
pub const POLL: Duration = ms(100);

/// Milliseconds: a controller reacts, or a service passes through a state.
pub const MOMENT: Duration = ms(150);
/// 0.5 s at first, and up to 90 s: a controller that has failed sleeps, whatever its inputs do.
pub const CONTROLLER_BACK_OFF: Duration = ms(2600);

/// 10 s or more.
pub const BOOT: Duration = ms(850);
/// 10 s or more.
pub const INSTALL: Duration = ms(850);
/// 1 s or more: the API answers before /var is mounted and the container runtime is up.
pub const MOUNT: Duration = ms(600);
/// 3 s.
pub const STOP_WORKER_PODS: Duration = ms(700);
/// 34 to 43 s.
pub const STOP_CONTROL_PLANE_PODS: Duration = ms(1300);
/// 1 s or more, after the API has gone.
pub const WIPE: Duration = ms(600);
/// 10 s, before the reboot that follows a fatal error.
pub const FATAL_ERROR: Duration = ms(850);

/// 5 s or more.
pub const PULL: Duration = ms(750);
/// Over two minutes: a service asks six times for an image that is not found.
pub const PULL_RETRIES: Duration = ms(5000);

/// 1 s: a program that refuses its flags runs this long.
pub const REFUSAL: Duration = ms(600);
/// 1 s.
pub const SERVICE_STOP: Duration = ms(600);
/// 5 s.
pub const SERVICE_RESTART: Duration = ms(750);

/// 5 s.
pub const ETCD_FIRST_CHECK: Duration = ms(750);
/// 20 s.
pub const ETCD_CHECK_PERIOD: Duration = ms(1200);
/// 3 s.
pub const ETCD_JOIN_RETRY: Duration = ms(700);
/// 15 s.
pub const ETCD_PROMOTION_RETRY: Duration = ms(950);
/// Seconds, for 100 MB.
pub const SNAPSHOT_UPLOAD: Duration = ms(600);
/// Longer than the upload.
pub const SNAPSHOT_RESTORE: Duration = ms(750);

/// 1 s.
pub const KUBELET_RESTART: Duration = ms(600);
/// 2 s.
pub const KUBELET_FIRST_CHECK: Duration = ms(650);
/// 5 s: the first start of a boot fails the first check.
pub const KUBELET_FIRST_START: Duration = ms(750);
/// 5 s.
pub const KUBELET_CHECK_PERIOD: Duration = ms(750);
/// Up to 20 s: a running kubelet notices that Talos wants other static pods.
pub const KUBELET_DELAY: Duration = ms(1200);
/// 2 s: a Node is not Ready at first.
pub const POD_NETWORK: Duration = ms(650);

/// 15 s: Talos asks the kubelet about its static pods.
pub const POD_STATUS_PERIOD: Duration = ms(950);
/// 5 s: the container of a pod that has been replaced runs on.
pub const CONTAINER_STOP: Duration = ms(750);
/// Up to 30 s: a deleted pod runs on, for longer than it takes to schedule its replacement.
pub const POD_STOP: Duration = ms(3000);
/// 2 s.
pub const CONTAINER_START: Duration = ms(650);
/// 5 s.
pub const STARTUP_PROBE: Duration = ms(750);
/// 10 s, which doubles with each failure.
pub const FIRST_BACK_OFF: Duration = ms(850);
/// 5 minutes.
pub const LONGEST_BACK_OFF: Duration = ms(6000);

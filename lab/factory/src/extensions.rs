//! The official extensions, and the releases that have each.

/// A minor release and its patch.
pub(crate) type Number = (u32, u32);

const STILL: u32 = u32::MAX;

/// The first release, the last minor release, and the names. From the build targets of
/// siderolabs/extensions at each tag.
const OFFERED: [(Number, u32, &str); 14] = [
    ((6, 0), 6, "xe-guest-utilities"),
    ((6, 0), 7, "nonfree-kmod-nvidia nvidia-container-toolkit nvidia-open-gpu-kernel-modules"),
    ((6, 0), 8, "amdgpu-firmware i915-ucode"),
    (
        (6, 0),
        STILL,
        "amd-ucode binfmt-misc bnx2-bnx2x btrfs drbd ecr-credential-provider fuse3 gasket-driver \
         gvisor intel-ice-firmware intel-ucode iscsi-tools mdadm nut-client qemu-guest-agent \
         stargz-snapshotter tailscale thunderbolt usb-modem-drivers util-linux-tools zfs",
    ),
    ((6, 5), STILL, "qlogic-firmware realtek-firmware"),
    ((7, 0), STILL, "gvisor-debug kata-containers spin v4l-uvc-drivers wasmedge"),
    ((7, 0), STILL, "vmtoolsd-guest-agent xen-guest-agent"),
    ((8, 0), STILL, "crun mei uinput"),
    (
        (8, 0),
        STILL,
        "nonfree-kmod-nvidia-lts nonfree-kmod-nvidia-production nvidia-container-toolkit-lts \
         nvidia-container-toolkit-production nvidia-open-gpu-kernel-modules-lts \
         nvidia-open-gpu-kernel-modules-production",
    ),
    ((9, 0), STILL, "amdgpu cloudflared glibc i915 lldpd"),
    ((10, 0), STILL, "ctr nebula nfsd nvme-cli zerotier"),
    ((11, 0), STILL, "hailort newt nfsrahead"),
    ((12, 0), STILL, "bird2 multipath-tools netbird nfs-utils xe"),
    ((13, 0), STILL, "intel-npu"),
];

/// The factory builds a name that a release no longer lists from its successor.
const RENAMED: [(&str, &str); 6] = [
    ("amdgpu-firmware", "amdgpu"),
    ("i915-ucode", "i915"),
    ("nonfree-kmod-nvidia", "nonfree-kmod-nvidia-lts"),
    ("nvidia-container-toolkit", "nvidia-container-toolkit-lts"),
    ("nvidia-open-gpu-kernel-modules", "nvidia-open-gpu-kernel-modules-lts"),
    ("xe-guest-utilities", "xen-guest-agent"),
];

/// In alphabetical order.
pub(crate) fn offered(release: Number) -> Vec<&'static str> {
    let groups = OFFERED.iter().filter(|(first, last, _)| release >= *first && release.0 <= *last);
    let mut names: Vec<_> = groups.flat_map(|(.., names)| names.split(' ')).collect();
    names.sort_unstable();
    names
}

/// What a name in a schematic, such as `siderolabs/zfs`, puts into an image.
pub(crate) fn resolve(name: &str, release: Number) -> Option<&'static str> {
    let (name, offered) = (name.strip_prefix("siderolabs/")?, offered(release));
    let find = |name: &str| offered.iter().copied().find(|own| *own == name);
    find(name).or_else(|| find(RENAMED.iter().find(|(old, _)| *old == name)?.1))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_renamed_extension_is_built_under_its_old_name_but_not_listed() {
        let built = |name, minor| resolve(name, (minor, 0));
        assert_eq!(built("siderolabs/i915-ucode", 8), Some("i915-ucode"));
        assert_eq!(built("siderolabs/i915-ucode", 12), Some("i915"));
        assert_eq!(built("siderolabs/i915", 8), None);
        assert!(!offered((9, 0)).contains(&"i915-ucode"));
    }
}

//! More objects for stack.tf, whose arguments are drawn from a seed.

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

/// One of these is written. `@` stands for the object's number.
type Choice = &'static [&'static str];

struct Kind {
    name: &'static str,
    count: usize,
    /// Drawn once, since a change would replace or restart the object.
    lasting: &'static [Choice],
    /// Drawn anew for each revision.
    editable: &'static [Choice],
}

const NAME: Choice = &["", "name = \"a-@\"", "name = \"b ü @\""];
const DESCRIPTION: Choice =
    &["", "description = \"\"", "description = \"a\"", "description = \"b\""];
const TAGS: Choice = &["", "tags = []", "tags = [\"a\"]", "tags = [\"b\", \"a\"]"];
const METADATA: Choice = &["metadata = { a = 1 }", "metadata = { a = 2, \"b c\" = true }"];

const KINDS: &[Kind] = &[
    Kind {
        name: "networking_network_v2",
        count: 3,
        lasting: &[&["", "shared = false", "external = false"]],
        editable: &[
            NAME,
            DESCRIPTION,
            TAGS,
            &["", "mtu = 1300", "mtu = 1400"],
            &["", "admin_state_up = false", "admin_state_up = true"],
            &["", "port_security_enabled = false"],
        ],
    },
    Kind {
        name: "networking_subnet_v2",
        count: 4,
        lasting: &[
            &["network_id = openstack_networking_network_v2.spare.id\ncidr = \"10.45.@.0/24\""],
            &["", "no_gateway = true", "gateway_ip = \"10.45.@.254\""],
        ],
        editable: &[
            NAME,
            DESCRIPTION,
            TAGS,
            &["", "enable_dhcp = false"],
            &["", "dns_nameservers = [\"10.45.0.9\", \"10.45.0.8\"]", "dns_nameservers = []"],
            &["", "service_types = [\"compute:nova\"]"],
            &["", "allocation_pool {\nstart = \"10.45.@.10\"\nend = \"10.45.@.20\"\n}"],
        ],
    },
    Kind {
        name: "networking_router_v2",
        count: 3,
        lasting: &[&["name = \"r-@\""]],
        editable: &[
            DESCRIPTION,
            TAGS,
            &["", "external_network_id = data.openstack_networking_network_v2.public.id"],
        ],
    },
    Kind {
        name: "networking_secgroup_v2",
        count: 3,
        lasting: &[&["", "delete_default_rules = true", "delete_default_rules = false"]],
        editable: &[
            &["name = \"g-@\"", "name = \"h-@\""],
            DESCRIPTION,
            TAGS,
            &["", "stateful = false"],
        ],
    },
    Kind {
        name: "networking_secgroup_rule_v2",
        count: 6,
        lasting: &[
            &["security_group_id = openstack_networking_secgroup_v2.shut.id"],
            &["direction = \"ingress\"", "direction = \"egress\""],
            &[
                "protocol = \"tcp\"\nport_range_min = 8@\nport_range_max = 8@",
                "protocol = \"6\"\nport_range_min = 1@\nport_range_max = 65535",
                "protocol = \"10@\"\nport_range_min = 0\nport_range_max = 0",
            ],
            &[
                "ethertype = \"IPv4\"",
                "ethertype = \"IPv4\"\nremote_ip_prefix = \"0.0.0.0/0\"",
                "ethertype = \"IPv6\"\nremote_ip_prefix = \"FD00:@::/64\"",
                "ethertype = \"IPv6\"\nremote_group_id = openstack_networking_secgroup_v2.open.id",
            ],
            DESCRIPTION,
        ],
        editable: &[],
    },
    Kind {
        name: "networking_port_v2",
        count: 7,
        lasting: &[
            &["network_id = data.openstack_networking_subnet_v2.lab.network_id"],
            &["", "mac_address = \"fa:16:3e:00:00:0@\"", "device_owner = \"keepalived\""],
        ],
        editable: &[
            NAME,
            DESCRIPTION,
            TAGS,
            &[
                "fixed_ip { ip_address = \"10.77.0.1@1\" }",
                "fixed_ip { ip_address = \"10.77.0.1@2\" }\nfixed_ip { ip_address = \"10.77.0.1@1\" }",
                "no_fixed_ip = true",
            ],
            &[
                "",
                "security_group_ids = []",
                "no_security_groups = true",
                "security_group_ids = [openstack_networking_secgroup_v2.open.id]",
            ],
            &[
                "",
                "allowed_address_pairs { ip_address = \"10.77.1.0/24\" }",
                "allowed_address_pairs {\nip_address = \"10.77.1.1\"\nmac_address = \"fa:16:3e:00:01:01\"\n}",
            ],
            &["", "extra_dhcp_option {\nname = \"mtu\"\nvalue = 1400\n}"],
            &["", "binding { vnic_type = \"normal\" }"],
        ],
    },
    Kind {
        name: "networking_floatingip_v2",
        count: 3,
        lasting: &[
            &["pool = \"public\""],
            &["", "subnet_id = data.openstack_networking_network_v2.public.subnets[0]"],
        ],
        editable: &[DESCRIPTION, TAGS],
    },
    Kind {
        name: "blockstorage_volume_v3",
        count: 3,
        lasting: &[
            &["size = 1"],
            &["", "image_id = data.openstack_images_image_v2.lab.id", "image_id = \"\""],
            &["", "availability_zone = \"nova\"", "volume_type = \"__DEFAULT__\""],
        ],
        editable: &[
            NAME,
            DESCRIPTION,
            METADATA,
            &["", "enable_online_resize = true", "volume_retype_policy = \"on-demand\""],
        ],
    },
    Kind {
        name: "images_image_v2",
        count: 3,
        lasting: &[
            &["container_format = \"bare\"\ndisk_format = \"raw\"\nlocal_file_path = \"disk.raw\""],
            &["", "verify_checksum = false"],
        ],
        editable: &[
            &["name = \"i-@\"", "name = \"j-@\""],
            TAGS,
            &["", "properties = { a = 1 }", "properties = { b = \"c\" }"],
            &["", "hidden = true", "visibility = \"shared\""],
            &["", "min_disk_gb = 1", "min_ram_mb = 64"],
        ],
    },
    Kind {
        name: "compute_instance_v2",
        count: 3,
        lasting: &[
            &["image_name = \"lab-image\"", "image_id = data.openstack_images_image_v2.lab.id"],
            &[
                "flavor_name = \"m1.small\"",
                "flavor_id = data.openstack_compute_flavor_v2.small.id",
            ],
            &[
                "",
                "user_data = \"\"",
                "user_data = \"#!/bin/sh\"",
                "user_data = base64encode(\"a\")",
            ],
            &["", "config_drive = true", "key_pair = openstack_compute_keypair_v2.me.name"],
            &["", "availability_zone = \"nova\"", "availability_zone_hints = \"nova\""],
            &[
                "network { uuid = openstack_networking_subnet_v2.four.network_id }",
                "network {\nuuid = openstack_networking_subnet_v2.four.network_id\nfixed_ip_v4 = \"10.44.0.5@\"\n}",
            ],
            &["depends_on = [openstack_networking_subnet_v2.six]"],
        ],
        editable: &[
            &["name = \"s-@\"", "name = \"t-@\""],
            TAGS,
            &["", METADATA[0], METADATA[1]],
            &["", "security_groups = [openstack_networking_secgroup_v2.open.name]"],
            &["", "force_delete = true", "vendor_options { ignore_resize_confirmation = true }"],
        ],
    },
];

/// Of each kind, the edit removes the first object, adds the last, and draws the rest again.
pub fn objects(seed: u64, is_edited: bool) -> String {
    let mut random = StdRng::seed_from_u64(seed);
    let mut hcl = String::new();
    for kind in KINDS {
        for number in 1..=kind.count {
            let mut own = StdRng::seed_from_u64(random.random());
            let mut draw = |choices: &[Choice]| -> String {
                choices.iter().map(|it| format!("{}\n", it.choose(&mut own).unwrap())).collect()
            };
            let [lasting, before, after] =
                [kind.lasting, kind.editable, kind.editable].map(&mut draw);
            let (editable, absent) = if is_edited { (after, 1) } else { (before, kind.count) };
            if number != absent {
                let body = (lasting + &editable).replace('@', &number.to_string());
                hcl +=
                    &format!("resource \"openstack_{}\" \"n{number}\" {{\n{body}}}\n", kind.name);
            }
        }
    }
    hcl
}

/// How many objects the edit adds, and how many it removes.
pub const EXCHANGED: usize = KINDS.len();

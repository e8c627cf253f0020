//! The real planner, executor and membership engine, on a model of hosts, machines, etcd and
//! Kubernetes. The model guards nothing itself, and fails the test when a rule is broken.

/// Makes two tests of each function.
macro_rules! on_both {
    ($($test:ident),+ $(,)?) => {
        mod talos {
            $(#[test]
            fn $test() {
                super::$test(crate::world::Style::Talos);
            })+
        }

        mod k3s {
            $(#[test]
            fn $test() {
                super::$test(crate::world::Style::K3s);
            })+
        }
    };
}

mod cases;
mod generated;
mod infrastructure;
mod kubernetes;
mod nodes;
mod user;
mod world;

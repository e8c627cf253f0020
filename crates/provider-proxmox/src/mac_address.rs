use aws_lc_rs::digest::{SHA256, digest};
use slipway_plugin::{Function, Model, Parsed, Result};

use crate::vm::values::Mac;

/// Returns a stable MAC address for a name, so that a rebuilt VM keeps its DHCP lease. The address
/// is the first six bytes of the name's SHA-256 hash, marked as unicast and locally administered so
/// that it cannot collide with a vendor's address.
#[derive(Model)]
pub(crate) struct MacAddress {
    /// Any text that is unique on the network, such as the VM's name.
    name: String,
}

impl Function for MacAddress {
    type Output = Parsed<Mac>;

    fn call(self) -> Result<Parsed<Mac>> {
        let mut bytes = [0; 6];
        bytes.copy_from_slice(&digest(&SHA256, self.name.as_bytes()).as_ref()[..6]);
        bytes[0] = bytes[0] & 0b1111_1100 | 0b10;
        Ok(Parsed(Mac(bytes)))
    }
}

use std::time::Duration;

use serde_json::json;
use slipway_api::{Kind, Result};
use slipway_openstack::{Collection, Object};

use super::{Instance, OF, disks, server};
use crate::fields::text;
use crate::managed::{Placed, is_final_destroy};
use crate::operation::Op;

/// Nova gives a guest 60 s, unless the image asks for more.
const STOP_LIMIT: Duration = Duration::from_secs(300);

impl Instance {
    pub(super) async fn destroy(&self, op: &Op<'_>) -> Result<()> {
        let look = || async {
            Result::<_>::Ok(op.find(OF, self.id()).await?.filter(|it| !server::is_deleted(it)))
        };
        let Some(actual) = look().await? else { return Ok(()) };
        if !server::is_deleting(&actual) {
            if !is_final_destroy(op.cx) {
                disks::spare_borrowed(&self.block_device, &actual, op).await?;
            }
            if self.stop_before_destroy && server::status(&actual) == "active" {
                self.stop(&actual, op).await?;
            }
            if self.vendor_options.clone().unwrap_or_default().detach_ports_before_destroy {
                self.detach_ports(op).await?;
            }
        }
        let request = match self.force_delete {
            true => OF.one(self.id()).join("action").post(json!({"forceDelete": null})),
            false => OF.one(self.id()).delete(),
        };
        op.try_call(request).await?;

        let mut poll = op.poll(format!("server {} to go", self.name));
        let mut seen = server::describe(&actual);
        loop {
            poll.pause(seen).await?;
            let Some(now) = look().await? else { return Ok(()) };
            if server::status(&now) == "error"
                && !server::is_busy(&now)
                && server::status(&actual) != "error"
            {
                return Err(server::failure("Nova could not delete it", &now, op).await);
            }
            seen = server::describe(&now);
        }
    }

    /// A guest that does not stop is destroyed all the same.
    async fn stop(&self, actual: &Object, op: &Op<'_>) -> Result<()> {
        match server::run(actual, json!({"os-stop": null}), &op.within(STOP_LIMIT)).await {
            Err(error) if error.kind == Kind::Cancelled => return Err(error),
            Err(error) => op.warn(
                format!("Server {} did not stop before its destroy", self.name),
                error.message,
            ),
            Ok(_) => {}
        }
        Ok(())
    }

    async fn detach_ports(&self, op: &Op<'_>) -> Result<()> {
        for port in self.network.iter().map(|it| text(&it.port)).filter(|it| !it.is_empty()) {
            op.release(OF.one(self.id()).join("os-interface").join(port).delete()).await?;
            let mut poll = op.poll(format!("port {port} to be detached"));
            while op
                .find(Collection::PORTS, port)
                .await?
                .is_some_and(|it| it["device_id"] == self.id())
            {
                poll.pause("still attached").await?;
            }
        }
        Ok(())
    }
}

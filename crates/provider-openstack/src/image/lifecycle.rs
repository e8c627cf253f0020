//! An image's record in Glance, from create to destroy.

use serde_json::{Value as Json, json};
use slipway_api::Result;
use slipway_openstack::Object;
use slipway_openstack_server::entries;
use slipway_openstack_server::entries::{extended, without_empty};
use slipway_openstack_server::mark::{self, CreationMark, MarkPlace};
use slipway_plugin::{Context, Diagnostic, Intent, Partial, async_trait};

use super::{Image, OF, properties};
use crate::fields::{Mirror, changes, exclusive, is_filled, report_pointless, text};
use crate::managed::{Managed, Placed};
use crate::operation::Op;
use crate::shared_map;

fn step(op: &str, key: &str, value: Json) -> Json {
    json!({"op": op, "path": format!("/{}", key.replace('~', "~0").replace('/', "~1")), "value": value})
}

fn is_glances_key(name: &str) -> bool {
    name.starts_with("os_") || ["stores", "direct_url"].contains(&name)
}

impl Image {
    fn absorb(&mut self, actual: &Object) {
        self.reflect(actual);
        self.properties = Some(properties(actual));
    }

    fn editable(&self) -> Json {
        let all = self.mirrored();
        let names = ["name", "min_disk", "min_ram", "protected", "os_hidden", "visibility", "tags"];
        names.iter().map(|name| (*name, all[name].clone())).collect()
    }

    /// Glance refuses to remove a property twice, so each try starts from what is there.
    async fn patch(&self, set: Vec<Json>, removed: &[&str], op: &Op<'_>) -> Result<Object> {
        let actual = op.get(OF, self.id()).await?;
        let held: Vec<_> = removed.iter().filter(|key| actual.get(**key).is_some()).collect();
        let steps: Vec<_> =
            held.iter().map(|key| step("remove", key, Json::Null)).chain(set).collect();
        let request = OF.one(self.id()).patch(steps.clone().into());
        let Some(key) = held.first() else {
            return if steps.is_empty() { Ok(actual) } else { op.call(request).await };
        };
        match op
            .act(request, || async { Ok(op.get(OF, self.id()).await?.get(**key).is_none()) })
            .await?
        {
            Some(reply) => Ok(reply),
            None => op.get(OF, self.id()).await,
        }
    }
}

#[async_trait]
impl Managed for Image {
    const KIND: &'static str = "image";
    const MINUTES: u64 = 30;

    fn check(config: &Partial<'_, Self>, cx: &Context) {
        exclusive!(config, cx, Self::LOCAL_FILE_PATH, Self::IMAGE_SOURCE_URL);
        exclusive!(config, cx, Self::LOCAL_FILE_PATH, Self::WEB_DOWNLOAD);
        exclusive!(config, cx, Self::WEB_DOWNLOAD, Self::DECOMPRESS);
        exclusive!(config, cx, Self::WEB_DOWNLOAD, Self::VERIFY_CHECKSUM);
        exclusive!(config, cx, Self::WEB_DOWNLOAD, Self::IMAGE_SOURCE_CHECKSUM);
        if is_filled(config, Self::WEB_DOWNLOAD) && is_filled(config, Self::IMAGE_SOURCE_PASSWORD) {
            let why = "With `web_download`, Glance is given only the URL.";
            report_pointless(Self::IMAGE_SOURCE_PASSWORD, why, cx);
        }
    }

    async fn reinterpret(
        intent: &mut Intent<Self>,
        _: Option<&Op<'_>>,
        cx: &Context,
    ) -> Result<()> {
        match intent.prior().map(|prior| prior.properties.clone()) {
            Some(prior) => shared_map::leave_foreign_entries(
                intent,
                Self::PROPERTIES,
                &prior,
                is_glances_key,
                cx,
            ),
            None => {
                let config = intent.config();
                let lacks = |key| config.get(key).is_some() && !is_filled(&config, key);
                if lacks(Self::LOCAL_FILE_PATH) && lacks(Self::IMAGE_SOURCE_URL) {
                    cx.report(Diagnostic::invalid("Set `local_file_path` or `image_source_url`."));
                }
            }
        }
        Ok(())
    }

    async fn make(&mut self, op: &Op<'_>) -> Result<()> {
        // First, so that a bad source leaves no empty image.
        let file = self.obtain(op).await?;
        let mark = CreationMark::new(MarkPlace::Property, op);
        let mut fields = extended(self.editable(), &self.properties.clone().unwrap_or_default());
        fields[mark::KEY] = mark.text().into();
        fields["id"] = text(&self.image_id).into();
        fields["container_format"] = self.container_format.as_str().into();
        fields["disk_format"] = self.disk_format.as_str().into();
        fields["os_hidden"] = self.hidden.then_some(true).into();
        // Protected only at the end: a failed image must be deletable.
        fields["protected"] = Json::Null;
        let listing = OF
            .all()
            .filter("name", &self.name)
            .filter("os_hidden", if self.hidden { "true" } else { "" });
        let made =
            mark.create(OF, OF.create(without_empty(fields)), listing, &self.name, op).await?;
        self.exists_as(made.id(), op);

        let filled = self.fill(file, op).await;
        let protection =
            (self.protected && filled.is_ok()).then(|| step("replace", "protected", true.into()));
        let finished = self.patch(protection.into_iter().collect(), &[mark::KEY], op).await;
        filled?;
        self.absorb(&finished?);
        shared_map::note_own_entries(Self::PROPERTIES, op.cx);
        Ok(())
    }

    async fn refresh(&mut self, op: &Op<'_>) -> Result<bool> {
        Ok(op.find(OF, self.id()).await?.inspect(|actual| self.absorb(actual)).is_some())
    }

    async fn change(&mut self, prior: &Self, op: &Op<'_>) -> Result<()> {
        let (wanted, before) = (
            self.properties.clone().unwrap_or_default(),
            prior.properties.clone().unwrap_or_default(),
        );
        let (set, removed) = entries::difference(&wanted, &before);
        let fields = changes(self.editable(), &prior.editable()).unwrap_or_default();
        let fields = fields
            .as_object()
            .into_iter()
            .flatten()
            .map(|(key, it)| step("replace", key, it.clone()));
        let steps = fields
            .chain(set.iter().map(|(key, it)| step("add", key, it.as_str().into())))
            .collect();
        let actual = self
            .patch(steps, &removed.iter().map(|key| key.as_str()).collect::<Vec<_>>(), op)
            .await?;
        self.absorb(&actual);
        shared_map::note_own_entries(Self::PROPERTIES, op.cx);
        Ok(())
    }

    async fn remove(&self, op: &Op<'_>) -> Result<()> {
        op.release(OF.one(self.id()).delete()).await
    }

    async fn adopt(&mut self, op: &Op<'_>) -> Result<bool> {
        self.cache_folder(op);
        let exists = self.refresh(op).await?;
        if exists {
            self.patch(Vec::new(), &[mark::KEY], op).await?;
        }
        Ok(exists)
    }
}

//! The life of a Neutron object that has a description and tags.

use serde_json::{Value as Json, json};
use slipway_api::{Error, Kind, Result};
use slipway_openstack::{Collection, Object};
use slipway_openstack_server::entries::{differ, retagged};
use slipway_openstack_server::mark::{CreationMark, MarkPlace};
use slipway_plugin::Set;

use super::wanted::Wanted;
use crate::fields::{Map, Mirror, Wire};
use crate::managed::Managed;
use crate::operation::Op;

/// The description is the only field that every Neutron takes at creation and lets us change.
const MARK_PLACE: MarkPlace = MarkPlace::Description;

/// The fields that [`neutron_resource!`] adds.
pub(crate) struct Labels<'a> {
    pub description: &'a mut Option<String>,
    pub tenant_id: &'a mut Option<String>,
    pub tags: &'a mut Set<String>,
    pub all_tags: &'a mut Option<Set<String>>,
    pub value_specs: &'a Map,
}

pub(crate) trait Labelled {
    fn labels(&mut self) -> Labels<'_>;
}

pub(crate) trait Neutron: Managed + Labelled + Mirror {
    const OF: Collection;

    fn fields(&self) -> Wanted {
        self.mirrored().into()
    }

    /// What to send in an update, given the fields that differ from the state.
    fn amend(&self, _changes: &mut Json, _actual: &Object) {}

    /// Reads what is not mirrored.
    fn absorb(&mut self, _actual: &Object) {}
}

/// Declares such a resource, less the fields that all have.
macro_rules! neutron_resource {
    ($(#[$doc:meta])* pub(crate) struct $name:ident { $($fields:tt)* }) => {
        $crate::managed::resource! {
            $(#[$doc])*
            pub(crate) struct $name {
                $($fields)*
                /// A free-text description. Empty by default.
                #[tf(default = "")]
                description: Option<String>,
                /// The ID of the project that owns the object. Only an administrator may choose
                /// another project. Defaults to the provider's project.
                #[tf(optional, computed, replace)]
                tenant_id: Option<String>,
                /// The tags that this resource manages, none by default. Tags that other tools add
                /// are left alone.
                #[tf(default = $crate::fields::NO_SET)]
                tags: slipway_plugin::Set<String>,
                /// All tags of the object, including those that other tools added.
                #[tf(computed, volatile)]
                all_tags: Option<slipway_plugin::Set<String>>,
                /// Extra fields to send in the create request, none by default. `"true"` and
                /// `"false"` are sent as booleans.
                #[tf(default = $crate::fields::NO_MAP, replace, unrecorded)]
                value_specs: $crate::fields::Map,
            }
        }

        impl super::object::Labelled for $name {
            fn labels(&mut self) -> super::object::Labels<'_> {
                let Self { description, tenant_id, tags, all_tags, value_specs, .. } = self;
                super::object::Labels { description, tenant_id, tags, all_tags, value_specs }
            }
        }
    };
}
pub(super) use neutron_resource;

fn read_into<T: Neutron>(model: &mut T, actual: &Object) {
    model.reflect(actual);
    model.absorb(actual);
    let (labels, tags) = (model.labels(), actual.field::<Vec<String>>("tags"));
    *labels.description = Some(actual.field("description"));
    *labels.tenant_id =
        Some(actual["project_id"].as_str().unwrap_or(actual.text("tenant_id")).into());
    labels.tags.0.retain(|tag| tags.contains(tag));
    *labels.all_tags = Some(Set(tags));
}

/// `fields` are the model's, with whatever had to be looked up.
pub async fn create<T: Neutron>(model: &mut T, mut fields: Wanted, op: &Op<'_>) -> Result<Object> {
    let (mark, labels) = (CreationMark::new(MARK_PLACE, op), model.labels());
    fields.extend(labels.value_specs);
    fields["description"] = mark.text().into();
    fields["tenant_id"] = labels.tenant_id.to_json();
    let description = labels.description.clone().unwrap_or_default();

    let name = fields["name"].as_str().unwrap_or_default().to_owned();
    let listing = T::OF.all().filter("name", &name);
    let listing =
        ["id", "name", "description"].iter().fold(listing, |it, field| it.filter("fields", field));
    let request = T::OF.create(fields.for_create());
    let made = mark.create(T::OF, request, listing, &name, op).await?;
    model.exists_as(made.id(), op);
    finish(model, made, Some(json!({"description": description})), &Set::default(), op).await
}

pub async fn update<T: Neutron>(model: &mut T, prior: &T, op: &Op<'_>) -> Result<Object> {
    let described = |model: &mut T| {
        let mut fields = model.fields();
        fields["description"] = model.labels().description.to_json();
        fields
    };
    let (mut prior, actual) = (prior.clone(), op.get(T::OF, model.id()).await?);
    let changes = described(model).for_update(&described(&mut prior));
    finish(model, actual, changes, prior.labels().tags, op).await
}

async fn send<T: Neutron>(
    model: &T,
    mut changes: Json,
    actual: &Object,
    op: &Op<'_>,
) -> Result<Object> {
    model.amend(&mut changes, actual);
    Ok(T::OF.open(op.call(T::OF.update(model.id(), changes)).await?))
}

async fn finish<T: Neutron>(
    model: &mut T,
    mut actual: Object,
    changes: Option<Json>,
    prior_tags: &Set<String>,
    op: &Op<'_>,
) -> Result<Object> {
    if let Some(changes) = changes {
        actual = send(model, changes, &actual, op).await?;
    }
    let wanted = model.labels().tags.clone();
    if differ(&wanted.0, &prior_tags.0) {
        let tags = json!(retagged(&actual.field::<Vec<_>>("tags"), &prior_tags.0, &wanted.0));
        op.call(T::OF.one(model.id()).join("tags").put(json!({"tags": tags}))).await?;
        actual.0["tags"] = tags;
    }
    read_into(model, &actual);
    Ok(actual)
}

pub async fn read<T: Neutron>(model: &mut T, op: &Op<'_>) -> Result<Option<Object>> {
    Ok(op.find(T::OF, model.id()).await?.inspect(|actual| read_into(model, actual)))
}

pub async fn adopt<T: Neutron>(model: &mut T, op: &Op<'_>) -> Result<Option<Object>> {
    let Some(actual) = read(model, op).await? else { return Ok(None) };
    if MARK_PLACE.read(&actual).is_some() {
        send(model, json!({"description": ""}), &actual, op).await?;
        *model.labels().description = Some(String::new());
    }
    Ok(Some(actual))
}

pub async fn delete<T: Neutron>(model: &T, op: &Op<'_>) -> Result<()> {
    op.release(T::OF.one(model.id()).delete()).await
}

/// Tries each subnet until one exists and has a free address, or tries once with none if there are none.
pub async fn in_first_free_subnet<T, F: Future<Output = Result<T>>>(
    subnets: &[String],
    mut attempt: impl FnMut(Option<String>) -> F,
) -> Result<T> {
    let mut subnets = subnets.iter().cloned().peekable();
    let is_unusable = |it: &Error| it.kind == Kind::Missing || it.message.contains("IP address");
    loop {
        match attempt(subnets.next()).await {
            Err(error) if is_unusable(&error) && subnets.peek().is_some() => {}
            outcome => return outcome,
        }
    }
}

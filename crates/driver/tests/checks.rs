//! The driver refuses what a CLI refuses, given a provider that misbehaves on request.

use std::time::Duration;

use slipway_driver::{Clock, Project};
use slipway_plugin::{
    Context, Diagnostic, Model, Plan, Provider, Registry, Resource, Result, async_trait,
};

struct Faulty;

/// It has none.
#[derive(Model)]
struct Settings {}

/// It exists only in the state.
#[derive(Model)]
struct Thing {
    /// What it does wrong.
    fault: Option<String>,
    /// Any text.
    #[tf(replace)]
    name: Option<String>,
    /// Made by the create.
    #[tf(computed)]
    id: Option<String>,
}

#[async_trait]
impl Provider for Faulty {
    const NAME: &'static str = "faulty";
    type Config = Settings;

    async fn configure(_: Settings, _: &Context) -> Result<Self> {
        Ok(Self)
    }

    fn register(registry: &mut Registry<Self>) {
        registry.resource::<Thing>("faulty_thing");
    }
}

#[async_trait]
impl Resource for Thing {
    type Provider = Faulty;

    async fn plan(plan: &mut Plan<Self>, _: Option<&Faulty>, _: &Context) -> Result<()> {
        match plan.config().get(Self::FAULT).flatten().as_deref() {
            Some("overrides") => plan.set(Self::NAME, &Some("other".into())),
            Some("wavers") => plan.set(Self::ID, &Some(uuid::Uuid::new_v4().to_string())),
            Some("never settles") => plan.set_unknown(Self::ID),
            _ => {}
        }
        Ok(())
    }

    async fn create(mut self, _: &Faulty, cx: &Context) -> Result<Self> {
        self.id = Some(format!("id-{}", self.name.as_deref().unwrap_or_default()));
        cx.checkpoint(&self);
        match self.fault.as_deref() {
            Some("fails") => Err(Diagnostic::error("Half made", "")),
            Some("hangs") => {
                let deadline = cx.deadline(Duration::from_secs(120));
                Ok(deadline.race("nothing", std::future::pending()).await?)
            }
            _ => Ok(self),
        }
    }

    async fn read(self, _: &Faulty, _: &Context) -> Result<Option<Self>> {
        Ok(Some(self))
    }

    async fn update(self, _: Self, _: &Faulty, _: &Context) -> Result<Self> {
        Ok(self)
    }

    async fn delete(self, _: &Faulty, _: &Context) -> Result<()> {
        Ok(())
    }
}

fn project(arguments: &str) -> Project {
    let project = Project::new(&Clock::paused()).with::<Faulty>();
    project.write(&format!("resource \"faulty_thing\" \"a\" {{\n{arguments}\n}}\n"));
    project
}

#[test]
fn a_plan_must_follow_the_configuration() {
    for name in ["name = \"mine\"", ""] {
        let project = project(&format!("fault = \"overrides\"\n{name}"));
        project.run(&["plan"]).fails_with("Provider produced invalid plan").says(".name");
    }
}

#[test]
fn the_plan_of_the_apply_must_match_the_first() {
    let project = project("fault = \"wavers\"");
    project.try_apply().fails_with("inconsistent final plan").says(".id");
    assert_eq!(project.addresses(), [""; 0]);
}

#[test]
#[should_panic(expected = "the plan is not empty")]
fn an_apply_must_leave_an_empty_plan() {
    project("fault = \"never settles\"").apply();
}

#[test]
fn a_configuration_must_fit_the_schema() {
    for (arguments, phrase) in [
        ("colour = 1", "Unsupported argument"),
        ("id = \"x\"", "read-only"),
        ("name = [1]", "is not a \"string\""),
        ("name = faulty_thing.b.id", "is not declared"),
    ] {
        project(arguments).run(&["validate"]).fails_with(phrase);
    }
}

#[test]
fn a_failed_create_is_tainted_and_holds_back_what_depends_on_it() {
    let project = project("fault = \"fails\"\nname = \"a\"");
    project.put("b.tf", "resource \"faulty_thing\" \"b\" { name = faulty_thing.a.id }\n");
    project.try_apply().fails_with("Half made");
    assert_eq!(project.addresses(), ["faulty_thing.a"]);

    project.edit("fails", "");
    let changes = ["faulty_thing.a: delete, create", "faulty_thing.b: create"];
    assert_eq!(project.plan().changes(), changes);
    project.apply().says("2 added, 0 changed, 1 destroyed");
    assert_eq!(project.id("faulty_thing.b"), "id-id-a");
    project.destroy();
}

#[test]
fn a_deadline_passes_on_the_paused_clock() {
    project("fault = \"hangs\"").try_apply().fails_with("gave up after 2m");
}

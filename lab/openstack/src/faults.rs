//! Faults that tests inject into chosen requests.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use serde_json::Value;

use crate::{Method, Service};

/// What goes wrong.
#[derive(Clone, Copy, Debug)]
pub enum CloudEffect {
    /// The request is not carried out. The reply is a reverse proxy's page with this status.
    Status(u16),
    /// The request is carried out, but the reply is such a page.
    StatusAfter(u16),
    /// The request is carried out, and the connection closes without a reply.
    LostReply,
    /// The request is carried out, and the connection closes halfway through the reply's body.
    CutOff,
    /// The request is carried out, and the reply's body is this many spaces, again and again.
    Endless(usize),
    /// The reply is a 504 at once, and the request is carried out this much later.
    Late(Duration),
    /// The request is carried out, and the reply is held back for this long.
    SlowReply(Duration),
    /// The service is asked for pages of this many entries.
    PageSize(u32),
    /// The service seems to end at this microversion, such as 38 for Nova's 2.38.
    OlderRelease(u32),
    /// The request's JSON is changed on its way in.
    EditRequest(fn(&mut Value)),
}

#[derive(Clone, Debug)]
pub struct CloudFault {
    /// `None` stands for any, here and in `method`.
    pub service: Option<Service>,
    pub method: Option<Method>,
    /// The end of the path, without the query.
    pub path: String,
    pub effect: CloudEffect,
    /// How many requests it lets pass first.
    pub skip: usize,
    /// How many requests it hits.
    pub times: usize,
}

impl CloudFault {
    pub fn once(service: Service, method: Method, path: &str, effect: CloudEffect) -> Self {
        Self {
            service: Some(service),
            method: Some(method),
            path: path.into(),
            ..Self::at(1, effect)
        }
    }

    /// Hits every request to the service.
    pub fn always(service: Service, effect: CloudEffect) -> Self {
        Self { service: Some(service), times: usize::MAX, ..Self::at(1, effect) }
    }

    /// Hits the `nth` request from now, counting from 1, whatever it is.
    pub fn at(nth: usize, effect: CloudEffect) -> Self {
        Self { service: None, method: None, path: String::new(), effect, skip: nth - 1, times: 1 }
    }
}

#[derive(Default)]
pub(crate) struct Faults(Mutex<Vec<CloudFault>>);

impl Faults {
    pub fn list(&self) -> MutexGuard<'_, Vec<CloudFault>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The effect of the first fault that matches.
    pub fn take(&self, service: Service, method: &Method, path: &str) -> Option<CloudEffect> {
        let mut faults = self.list();
        faults.retain(|fault| fault.times > 0);
        let fault = faults.iter_mut().find(|fault| {
            fault.service.is_none_or(|wanted| wanted == service)
                && fault.method.as_ref().is_none_or(|wanted| wanted == method)
                && path.ends_with(&fault.path)
        })?;
        if fault.skip > 0 {
            fault.skip -= 1;
            return None;
        }
        fault.times -= 1;
        Some(fault.effect)
    }
}

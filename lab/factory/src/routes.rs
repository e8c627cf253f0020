//! The HTTP API.

use std::sync::Arc;

use axum::Router;
use axum::extract::{Path, Request, State};
use axum::http::{StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use serde_json::{Value, json};

use crate::catalog::Release;
use crate::image::Image;
use crate::refusal::Refusal;
use crate::schematic::Schematic;
use crate::store::{Store, lock};

/// Is told the method, path and status of each request.
pub(crate) type OnRequest = Arc<dyn Fn(&str, &str, u16) + Send + Sync>;

type Reply = Result<Response, Refusal>;

pub(crate) fn all(store: Arc<Store>, on_request: OnRequest) -> Router {
    Router::new()
        .route("/schematics", post(create))
        .route("/schematics/{id}", get(read))
        .route("/versions", get(versions))
        .route("/version/{version}/extensions/official", get(extensions))
        .route("/version/{version}/overlays/official", get(overlays))
        .route("/image/{id}/{version}/{path}", get(image))
        .fallback(async || (StatusCode::NOT_FOUND, "404 page not found"))
        .layer(middleware::from_fn_with_state((store.clone(), on_request), watch))
        .with_state(store)
}

async fn watch(
    State((store, on_request)): State<(Arc<Store>, OnRequest)>,
    request: Request,
    next: Next,
) -> Response {
    let (method, uri) = (request.method().clone(), request.uri().clone());
    let failure = lock(&store.failures).pop_front();
    let response = match failure {
        Some(status) => (status, "service temporarily unavailable").into_response(),
        None => next.run(request).await,
    };
    on_request(method.as_str(), uri.path(), response.status().as_u16());
    response
}

async fn create(State(store): State<Arc<Store>>, text: String) -> Reply {
    let schematic = Schematic::unmarshal(&text).map_err(|why| (StatusCode::BAD_REQUEST, why))?;
    let created = json!({"schematic": schematic.marshal(), "id": store.put(schematic)});
    let kind = [(header::CONTENT_TYPE, "application/json")];
    Ok((StatusCode::CREATED, kind, format!("{created}\n")).into_response())
}

async fn read(State(store): State<Arc<Store>>, Path(id): Path<String>) -> Reply {
    let schematic = store.get(&id).map_err(|(status, _)| (status, "schematic not found".into()))?;
    Ok(([(header::CONTENT_TYPE, "application/yaml")], schematic.marshal()).into_response())
}

async fn versions() -> Response {
    list(Release::all().map(|release| release.tag.into()).collect())
}

async fn extensions(Path(version): Path<String>) -> Reply {
    Ok(list(Release::find(&version)?.extensions()))
}

async fn overlays(Path(version): Path<String>) -> Reply {
    Ok(list(Release::find(&version)?.overlays()))
}

/// The real one sends its lists as plain text too.
fn list(items: Vec<Value>) -> Response {
    format!("{}\n", Value::Array(items)).into_response()
}

async fn image(
    State(store): State<Arc<Store>>,
    Path((id, version, path)): Path<(String, String, String)>,
) -> Reply {
    let release = store.buildable(&id, &version)?;
    let built = Image::named(&path)?.build(&id, &release.tag);
    let bytes = built.map_err(|error| (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))?;
    let name = [(header::CONTENT_DISPOSITION, format!("attachment; filename={path:?}"))];
    Ok((name, bytes).into_response())
}

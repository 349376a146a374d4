//! Kyverno's CEL libraries.

mod caller;
mod data;
mod generator;
mod image;
mod reads;
mod resource;
mod time;
mod user;

use std::sync::LazyLock;

pub(crate) use caller::Downstream;
pub(super) use caller::{Call, Caller};
use reeve_cel::{Declarations, Environment, Input, library};

/// These call a registry or a service, or write to the API server.
const CALLING_OUT: [&str; 4] = ["globalContext", "http", "image.GetMetadata", "resource.Post"];

/// One serves every kind of policy, since each instance holds each environment that it uses.
pub(super) static ENVIRONMENT: LazyLock<Environment> = LazyLock::new(|| {
    Environment::new(&[library::kubernetes, library::extensions, library::patch_types, Input::declare, kyverno])
});

fn kyverno(declarations: &mut Declarations) {
    data::declare(declarations);
    generator::declare(declarations);
    image::declare(declarations);
    resource::declare(declarations);
    time::declare(declarations);
    user::declare(declarations);
    CALLING_OUT.into_iter().for_each(|name| declarations.unsupported(name));
    declarations.variable("exceptions", "libs.Exception");
    declarations.object("libs.Exception", &[("allowedImages", "list<string>"), ("allowedValues", "list<string>")]);
}

//! A WASI that reaches nothing.
//!
//! Language runtimes import WASI whether or not a plugin uses it. Each such import is met here from
//! its type alone, except for the few in [`simulated`]. No real implementation is linked, so there
//! is no setting by which a file or a socket could be opened.

mod refused;
mod simulated;

use wasmtime::{
    Result,
    component::{Component, Linker, Resource, ResourceType, types::ComponentItem},
};

use crate::instance::State;

/// Stands for every WASI resource. It has no state but its number, which tells the streams apart.
struct Handle;

impl Handle {
    const INERT: u32 = 0;
    const STDOUT: u32 = 1;
    const STDERR: u32 = 2;

    fn own(number: u32) -> Resource<Self> {
        Resource::new_own(number)
    }
}

/// Defines whatever the component imports of WASI 0.2.
pub(crate) fn define(linker: &mut Linker<State>, component: &Component) -> Result<()> {
    let engine = component.engine();
    for (import, imported) in component.component_type().imports(engine) {
        let (Some(interface), ComponentItem::ComponentInstance(items)) = (interface_name(import), imported.ty) else {
            continue;
        };
        let mut instance = linker.instance(import)?;
        for (name, item) in items.exports(engine) {
            match item.ty {
                ComponentItem::Resource(_) => instance.resource(name, ResourceType::host::<Handle>(), |_, _| Ok(()))?,
                ComponentItem::ComponentFunc(_) => simulated::define(&mut instance, interface, name)
                    .unwrap_or_else(|| refused::define(&mut instance, interface, name))?,
                _ => {}
            }
        }
    }
    Ok(())
}

/// `io/poll` for `wasi:io/poll@0.2.6`.
fn interface_name(import: &str) -> Option<&str> {
    let (interface, version) = import.strip_prefix("wasi:")?.split_once('@')?;
    version.starts_with("0.2.").then_some(interface)
}

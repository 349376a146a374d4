//! The rest of WASI, where each function says no in whatever way its type allows.

use wasmtime::{
    Result, StoreContextMut,
    component::{LinkerInstance, Type, Val},
    format_err,
};

use super::Handle;
use crate::instance::State;

/// What streams, files, sockets and HTTP each call a refusal that no retry will cure.
const REFUSALS: [&str; 4] = ["closed", "access", "access-denied", "HTTP-request-denied"];

/// The function traps if its type has no way to say no, as with `exit`.
pub(super) fn define(linker: &mut LinkerInstance<State>, interface: &str, name: &str) -> Result<()> {
    let function = format!("wasi:{interface}#{name}");
    linker.func_new(name, move |mut store, signature, params, results| {
        store.data().check_time()?;
        // wasmtime traps if a call returns with a handle still borrowed.
        for param in params {
            if let Val::Resource(handle) = param {
                handle.resource_drop(&mut store)?;
            }
        }
        let refusal = signature.results().next().map(|ty| refusal(&mut store, &ty)).transpose()?.flatten();
        let (Some(refusal), [result]) = (refusal, results) else {
            return Err(format_err!("it called `{function}`, which a plugin may not"));
        };
        *result = refusal;
        Ok(())
    })
}

fn refusal(store: &mut StoreContextMut<State>, ty: &Type) -> Result<Option<Val>> {
    Ok(match ty {
        Type::Result(result) => match result.err() {
            Some(error) => error_case(&error).map(|error| Val::Result(Err(Some(Box::new(error))))),
            None => Some(Val::Result(Err(None))),
        },
        // No terminal, and no working directory.
        Type::Option(_) => Some(Val::Option(None)),
        // No environment, arguments or open directories.
        Type::List(_) => Some(Val::List(Vec::new())),
        // Stdin, a timer or the network: the guest is refused when it uses the handle.
        Type::Own(_) => Some(Val::Resource(Handle::own(Handle::INERT).try_into_resource_any(store)?)),
        _ => None,
    })
}

fn error_case(ty: &Type) -> Option<Val> {
    match ty {
        Type::Enum(cases) => most_final(cases.names()).map(Val::Enum),
        Type::Variant(variant) => {
            let without_payload = variant.cases().filter(|case| case.ty.is_none()).map(|case| case.name);
            most_final(without_payload).map(|name| Val::Variant(name, None))
        }
        _ => None,
    }
}

/// One of [`REFUSALS`], or failing that the first case.
fn most_final<'a>(cases: impl Iterator<Item = &'a str>) -> Option<String> {
    cases.min_by_key(|name| !REFUSALS.contains(name)).map(str::to_owned)
}

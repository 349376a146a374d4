//! Write Reeve plugins in Rust.
//!
//! A plugin is the struct of its settings. It implements [`Plugin`] and the traits of the hooks that
//! it has, and names them in [`export!`]. The same code runs natively under [`testing::World`].
//!
//! ```
//! use reeve_sdk::prelude::*;
//!
//! /// Gives each namespace a ConfigMap that says who to call.
//! #[derive(Deserialize)]
//! struct Contact {
//!     pager: String,
//! }
//!
//! impl Plugin for Contact {
//!     fn describe(&self) -> Result<Description> {
//!         Ok(Description::new("1.0.0")
//!             .uses(Access::watch(&Kind::NAMESPACE))
//!             .uses(Access::to(&Kind::CONFIG_MAP, [Right::Apply])))
//!     }
//! }
//!
//! impl Observe for Contact {
//!     fn observe(&self, namespace: &Object) -> Result<Observation> {
//!         Ok(Observation::default().unit(Unit::new(&namespace.reference.name)))
//!     }
//! }
//!
//! impl Reconcile for Contact {
//!     fn reconcile(&self, _: &Context, work: &Work) -> Result<Answer> {
//!         let target = Kind::CONFIG_MAP.at(&work.unit.key, "contact");
//!         Ok(Answer::complete().action(Action::apply(target, json!({"data": {"pager": self.pager}}))))
//!     }
//! }
//!
//! reeve_sdk::export!(Contact: observe, reconcile);
//!
//! let mut world = reeve_sdk::testing::World::<Contact>::new(json!({"pager": "555-0100"}));
//! world.put(&Kind::NAMESPACE.named("shop"), json!({})).settle();
//! assert_eq!(world.get(&Kind::CONFIG_MAP.at("shop", "contact"))["data"]["pager"], "555-0100");
//! ```

mod context;
pub mod crd;
mod fault;
mod field;
pub mod finalizer;
mod image;
mod isolate;
#[cfg(feature = "k8s-openapi")]
pub mod k8s;
pub mod matching;
mod metadata;
#[cfg(not(target_arch = "wasm32"))]
mod native;
mod once;
pub mod patch;
mod quantity;
mod settings;
mod spelling;
pub mod status;
#[cfg(not(target_arch = "wasm32"))]
pub mod testing;
mod value;
#[cfg(target_arch = "wasm32")]
#[doc(hidden)]
pub mod wasm;
pub mod workload;

pub use context::Context;
pub use fault::Fault;
pub use field::Field;
pub use image::{Image, ImageError};
pub use isolate::{PolicyFailure, isolate};
pub use metadata::Metadata;
#[cfg(not(target_arch = "wasm32"))]
use native as imports;
pub use once::Once;
pub use quantity::{Quantity, QuantityError};
pub use reeve_contract::{
    API, AUTH_NAME, Access, Action, ActionId, Admits, Answer, ApplyHook, Assessment, Authorizes,
    CERTIFICATES_ANNOTATION, CertificateInfo, CertificateRequest, CertificateUsage, Certificates, Child, ChildState,
    Code, DeletePolicy, Description, Edge, Entry, FIRST_USER, Filter, Gate, Handling, HealthState, Items, KUBERNETES,
    KeyPairRef, Kind, Level, Linked, Member, OPENED, Object, ObjectRef, Observation, Options, Orders, Origin, Outcome,
    Packed, Parameters, Placeholder, Probe, Purpose, Question, ReadError, Reply, Request, Review, Right, Route, Ruling,
    SUBJECTS_KEY, SecretRef, Selector, SelectorError, ServedKind, Serves, Set, Stage, Strength, Subject, Traits, Unit,
    Verb, Verdict, Work, names,
};
pub use reeve_contract::{
    AdmissionPhase, CHILDREN_KEY, Changes, Creation, Detail, Extension, GroupVersionKind, GroupVersionResource, Host,
    MASK, Metric, OWN_NAMESPACE_KEY, OWNER_ANNOTATION, PLUGIN_LABEL, Policy, PolicyAction, PolicyOutcome, PolicyResult,
    ReviewExtra, Sample, UNGRANTED_KEY, parse_object,
};
pub use value::ValueExt;
#[cfg(target_arch = "wasm32")]
use wasm::imports;

/// What most plugins use. The derive macros also need `serde` among the plugin's dependencies.
pub mod prelude {
    pub use serde::{Deserialize, Serialize};
    pub use serde_json::{Value, json};

    pub use crate::{
        Access, Action, Admit, Admits, Answer, Assessment, Authorize, Authorizes, Context, Description, Edge, Filter,
        Health, Kind, Level, Metadata, Object, ObjectRef, Observation, Observe, Order, Plugin, Probe, Question,
        Reconcile, Reply, Request, Result, Review, Right, Route, Ruling, Serve, ServedKind, Set, Unit, Verdict, Work,
        log, names,
    };
}

/// Anything that `?` can convert. A hook that returns one has failed: nothing is written or pruned
/// for it, the operator sees the text, and it is tried again later.
pub type Error = Box<dyn std::error::Error>;
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// `Self` is read from the `config` key of the plugin config. An unknown key is an error.
pub trait Plugin: serde::de::DeserializeOwned + 'static {
    /// Says what the plugin needs, or why its settings are wrong.
    fn describe(&self) -> Result<Description>;
}

pub trait Observe: Plugin {
    /// Reduces one watched object to index entries and units of work. Of a Secret it gets only
    /// the metadata. Don't fail on a malformed object, since that stops pruning. Name its unit, and let
    /// `reconcile` report what is wrong.
    fn observe(&self, object: &Object) -> Result<Observation>;
}

pub trait Reconcile: Plugin {
    /// Says what one unit wants the world to hold. It runs again when anything that it read changes.
    fn reconcile(&self, cx: &Context, work: &Work) -> Result<Answer>;
}

pub trait Authorize: Plugin {
    /// Decides a question of a domain that the description [`authorizes`](Description::authorizes).
    fn authorize(&self, cx: &Context, question: &Question) -> Result<Verdict>;
}

pub trait Admit: Plugin {
    /// Rules on a write that the description [`admits`](Description::admits). A plugin that mutates is
    /// asked twice: for its patch, and again about the final object, when a patch is ignored. The
    /// object API skips the second call if nothing has changed the object since the first.
    fn admit(&self, cx: &Context, review: &Review) -> Result<Ruling>;
}

pub trait Extends: Plugin {
    /// Says which further writes to admit and kinds to use, as the stored policies need. It runs again when
    /// anything that it read changes. The description says that it [does so](Description::extends_admits).
    fn extend(&self, cx: &Context) -> Result<Extension>;
}

pub trait Prepare: Plugin {
    /// Builds what `admit` needs, off the request path. Keep that in a `RefCell` field with `#[serde(skip)]`.
    /// It is called again on the same instance when anything that it read changes, so it can rebuild only a part.
    /// What it leaves must depend on its reads alone, and not on what the instance held before.
    fn prepare(&self, cx: &Context) -> Result<()>;
}

pub trait Serve: Plugin {
    /// Answers a call on a [route](Description::route) of the object API.
    fn request(&self, cx: &Context, request: &Request) -> Result<Reply>;
}

pub trait Order: Plugin {
    /// Says which members of a set wait for which, in a source that the description
    /// [`orders`](Description::orders). Each has the entries that [`Observe`] made of its manifest.
    fn order(&self, set: &Set) -> Result<Vec<Edge>>;
}

pub trait Health: Plugin {
    /// Judges a live object of a source that the description [`orders`](Description::orders), or with
    /// `None`, leaves it to other plugins. Of `cx`'s reads, only `get` and `metadata` work.
    fn health(&self, cx: &Context, probe: &Probe) -> Result<Option<Assessment>>;
}

/// Writes a line to Reeve's log.
pub fn log(level: Level, message: &str) {
    #[cfg(target_arch = "wasm32")]
    wasm::log(level, message);
    #[cfg(not(target_arch = "wasm32"))]
    eprintln!("{level:?}: {message}");
}

/// Exports a plugin and its hooks: `export!(MyPlugin: observe, reconcile)`.
#[macro_export]
macro_rules! export {
    ($plugin:ty $(: $($hook:ident),+ $(,)?)?) => {
        #[cfg(target_arch = "wasm32")]
        #[allow(unsafe_code)]
        const _: () = {
            type Exported = $crate::wasm::Exports<$plugin>;
            $crate::wasm::describe::export!(Exported with_types_in $crate::wasm::describe);
            $($($crate::wasm::$hook::export!(Exported with_types_in $crate::wasm::$hook);)+)?
        };
        #[cfg(not(target_arch = "wasm32"))]
        impl $crate::testing::Exported for $plugin {
            const HOOKS: $crate::testing::Hooks<Self> = $crate::testing::Hooks {
                $($($hook: Some(Self::$hook),)+)?
                ..$crate::testing::Hooks::NONE
            };
        }
        // Without this, the whole plugin would be dead code in a native build.
        #[cfg(not(target_arch = "wasm32"))]
        const _: () = _ = (<$plugin>::describe, <$plugin as $crate::testing::Exported>::HOOKS);
    };
}

//! Each target takes any bytes, and panics if they show a fault. Inputs that once did are kept in `seeds/`.

mod audit_log;
mod cel;
mod files;
mod jmespath;
mod output;
mod pattern;
mod syntax;

// A plugin is no library and these parsers are private, so their source is compiled in.
#[path = "../../../plugins/kyverno/src/variables/braces.rs"]
mod braces;
#[path = "../../../plugins/chaos/src/command.rs"]
mod command;
#[path = "../../../plugins/chaos/src/cron.rs"]
mod cron;
#[path = "../../../host/sandbox/src/reuse/parts.rs"]
#[expect(dead_code, reason = "no code is reused here")]
mod parts;
#[path = "../../../plugins/etcd-cluster/src/quantity.rs"]
mod quantity;
#[path = "../../../host/sources/src/kubernetes/splitter.rs"]
mod splitter;
#[path = "../../../plugins/chaos/src/tree.rs"]
#[expect(dead_code, reason = "only `command` uses it here")]
mod tree;
#[path = "../../../plugins/chaos/src/yaml.rs"]
mod yaml;

type Target = fn(&[u8]);

pub const TARGETS: [(&str, Target); 4] =
    [("audit-log", audit_log::run), ("files", files::run), ("syntax", syntax::run), ("output", output::run)];

//! regorus on its bytecode machine, kept warm, with bindings indexed by user and roles by name.

use std::collections::BTreeMap;

use anyhow::Result;
use regorus::languages::rego::compiler::Compiler;
use regorus::rvm::vm::RegoVM;
use regorus::{Engine, Value};
use serde_json::json;

use crate::Peer;
use crate::workload::{Request, Workload};

const RULE: &str = "data.rbac.allow";
const POLICY: &str = "package rbac
default allow := false
allow if {
    some role in data.bindings[input.user][input.namespace]
    some rule in data.roles[input.namespace][role]
    input.group in rule.apiGroups
    input.resource in rule.resources
    input.verb in rule.verbs
}";

type Index<'a, T> = BTreeMap<&'a str, BTreeMap<&'a str, T>>;

pub(crate) struct Regorus(RegoVM);

impl Regorus {
    pub(crate) fn load(workload: &Workload) -> Result<Self> {
        let (mut roles, mut bindings) = (Index::new(), Index::<Vec<_>>::new());
        for role in &workload.roles {
            roles.entry(&role.metadata.namespace).or_default().insert(&role.metadata.name, &role.rules);
        }
        for binding in &workload.bindings {
            for subject in &binding.subjects {
                let namespaces = bindings.entry(&subject.name).or_default();
                namespaces.entry(&binding.metadata.namespace).or_default().push(&binding.role_ref.name);
            }
        }

        let mut engine = Engine::new();
        engine.add_policy("rbac.rego".into(), POLICY.into())?;
        let mut machine = RegoVM::new();
        machine.load_program(Compiler::compile_from_policy(&engine.compile_with_entrypoint(&RULE.into())?, &[RULE])?);
        machine.set_data(Value::from_json_str(&json!({"roles": roles, "bindings": bindings}).to_string())?)?;
        Ok(Self(machine))
    }
}

impl Peer for Regorus {
    type Parsed = Value;

    fn parse(request: &Request) -> Result<Value> {
        Value::from_json_str(&serde_json::to_string(request)?)
    }

    fn allows(&mut self, request: &Value) -> Result<bool> {
        self.0.set_input(request.clone());
        Ok(self.0.execute()? == Value::Bool(true))
    }
}

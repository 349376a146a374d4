//! A `ConstraintTemplate`.

use reeve_sdk::{Fault, Field, ValueExt};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    schema,
    settings::{Engine, OPERATIONS},
};

const TARGET: &str = "admission.k8s.gatekeeper.sh";

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Template {
    /// The kind of its constraints.
    pub kind: String,
    pub short_names: Vec<String>,
    /// That of their parameters, as a CRD can hold it.
    pub schema: Value,
    /// Empty if it names none.
    pub operations: Vec<String>,
    /// None if the template is not valid.
    pub code: Option<Code>,
    /// Why it can't run. Its constraints then fail on what they match.
    pub fault: Option<String>,
    /// The kinds that it asks `data.inventory` for by name.
    pub inventory_kinds: Vec<String>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) enum Code {
    Rego {
        rego: String,
        libs: Vec<String>,
        is_v1: bool,
    },
    /// `field` is where the source is in the template.
    Cel {
        field: String,
        source: Value,
    },
}

impl Template {
    /// The code is not compiled here.
    pub(crate) fn parse(object: &Value, preferred: Engine) -> Result<Self, Fault> {
        let spec = Field::new("spec", &object["spec"]);
        spec.expect_only(&["crd", "targets"])?;
        let (names, validation) = (spec.at("crd.spec.names"), spec.at("crd.spec.validation"));
        spec.at("crd.spec").expect_only(&["names", "validation"])?;
        let kind = names.get("kind").required_text()?;
        if kind.to_lowercase() != object.at("metadata.name").text() {
            return Err(Fault::invalid(
                "metadata.name",
                format_args!("must be {}, the kind in lower case", kind.to_lowercase()),
            ));
        }
        let targets = spec.get("targets").items()?;
        let [target] = &targets[..] else { return Err(spec.get("targets").invalid("must list one target")) };
        target.expect_only(&["target", "rego", "libs", "code", "operations"])?;
        if target.get("target").required_text()? != TARGET {
            return Err(target.get("target").invalid(format_args!("must be {TARGET}")));
        }
        let legacy = validation.get("legacySchema");
        let is_legacy =
            if legacy.is_absent() { !object["apiVersion"].text().ends_with("/v1") } else { legacy.flag()? };
        Ok(Self {
            kind: kind.into(),
            short_names: owned(&names.get("shortNames"))?,
            schema: schema::structural(&validation.get("openAPIV3Schema"), is_legacy)?,
            operations: operations(&target.get("operations"))?,
            code: Some(Code::parse(target, preferred)?),
            ..Self::default()
        })
    }

    pub(crate) fn invalid(fault: &Fault) -> Self {
        Self { fault: Some(fault.to_string()), ..Self::default() }
    }
}

fn operations(field: &Field) -> Result<Vec<String>, Fault> {
    let operations = owned(field)?;
    if operations.iter().any(|operation| operation == "*") {
        return Ok(Vec::new());
    }
    if operations.iter().any(|operation| !OPERATIONS.contains(&operation.as_str())) {
        return Err(field.invalid(format_args!("must be * or of {}", OPERATIONS.join(", "))));
    }
    Ok(operations)
}

fn owned(field: &Field) -> Result<Vec<String>, Fault> {
    Ok(field.strings()?.into_iter().map(str::to_owned).collect())
}

impl Code {
    fn parse(target: &Field, preferred: Engine) -> Result<Self, Fault> {
        let (mut rego, mut cel) = (None, None);
        for (index, code) in target.get("code").items()?.iter().enumerate() {
            let source = code.get("source");
            match code.get("engine").required_text()? {
                "Rego" => rego = Some(Self::rego(&source)?),
                "K8sNativeValidation" => {
                    source.expect_only(&[
                        "validations",
                        "variables",
                        "matchConditions",
                        "failurePolicy",
                        "generateVAP",
                    ])?;
                    if !matches!(source.get("failurePolicy").text()?, None | Some("Fail" | "Ignore")) {
                        return Err(source.get("failurePolicy").invalid("must be Fail or Ignore"));
                    }
                    let field = format!("spec.targets[0].code[{index}].source");
                    cel = Some(Self::Cel { field, source: source.value().clone() });
                }
                // Gatekeeper passes over the engines that it lacks, too.
                _ => {}
            }
        }
        if target.get("rego").text()?.is_some() {
            rego = Some(Self::rego(target)?);
        }
        let code = if preferred == Engine::Rego { rego.or(cel) } else { cel.or(rego) };
        code.ok_or_else(|| target.invalid("has no code for the engines Rego and K8sNativeValidation"))
    }

    fn rego(source: &Field) -> Result<Self, Fault> {
        let is_v1 = match source.get("version").text()? {
            None | Some("v0") => false,
            Some("v1") => true,
            Some(_) => return Err(source.get("version").invalid("must be v0 or v1")),
        };
        Ok(Self::Rego { rego: source.get("rego").required_text()?.into(), libs: owned(&source.get("libs"))?, is_v1 })
    }

    pub(crate) fn mentions(&self, words: &str) -> bool {
        match self {
            Self::Rego { rego, libs, .. } => libs.iter().chain([rego]).any(|text| text.contains(words)),
            Self::Cel { source, .. } => source.to_string().contains(words),
        }
    }

    /// Whether it names a field `data`, as it must to look at a Secret's values.
    pub(crate) fn reads_data(&self) -> bool {
        [".data", "\"data\"", "'data'", "`data`"].into_iter().any(|spelling| self.mentions(spelling))
    }

    pub(crate) fn ignores_failure(&self) -> bool {
        matches!(self, Self::Cel { source, .. } if source["failurePolicy"] == "Ignore")
    }
}

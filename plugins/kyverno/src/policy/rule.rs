//! One rule, as it was written or as it was generated for pod controllers.

use reeve_sdk::{Fault, Field, ValueExt};
use serde_json::Value;

use super::{failure_action::FailureAction, flag_or};
use crate::{
    cel::CelRule,
    conditions::Conditions,
    context::{Context, Need},
    error::unsupported,
    existing::Targets,
    generate::Generation,
    matching::{Matcher, OPERATIONS, names_roles, names_whole_request},
    mutate::Mutation,
    validate::Validation,
    variables::ImageExtractors,
};

const FIELDS: [&str; 13] = [
    "name",
    "match",
    "exclude",
    "context",
    "preconditions",
    "celPreconditions",
    "imageExtractors",
    "validate",
    "mutate",
    "generate",
    "verifyImages",
    "reportProperties",
    "skipBackgroundRequests",
];
const WRITES: [&str; 2] = ["CREATE", "UPDATE"];
const USER_VARIABLES: [&str; 2] = ["request.userInfo", "serviceAccountName"];

pub(crate) struct Rule {
    pub name: String,
    pub of_type: RuleType,
    pub is_generated: bool,
    pub matcher: Matcher,
    pub guard: Result<Guard, Fault>,
    pub action: Result<Action, Fault>,
    /// It depends on who asks, so it has nothing to say of a stored object.
    pub needs_user: bool,
    pub needs_roles: bool,
    /// It can match a Secret, and looks at the object's `data`.
    pub reads_secret_values: bool,
    pub(super) failure_action: FailureAction,
    pub(super) allows_existing_violations: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum RuleType {
    /// Also `verifyImages`, which fails as a validation does.
    Validate,
    Mutate,
    MutateExisting,
    Generate,
}

/// What is evaluated before the action.
pub(crate) struct Guard {
    pub(super) image_extractors: ImageExtractors,
    pub(super) context: Context,
    pub(super) preconditions: Conditions,
}

pub(crate) enum Action {
    Validate(Validation),
    Cel(CelRule),
    Mutate(Mutation),
    MutateExisting(Targets),
    Generate(Generation),
}

impl Rule {
    /// It fails only if what the rule matches is not known. With any other fault the rule fails on what it matches.
    pub(super) fn compile(rule: &Field, spec: &Field, is_generated: bool) -> Result<Self, Fault> {
        let name = rule.get("name").required_text()?;
        let of_type = RuleType::of(rule.value());
        let matcher = Matcher::compile(rule, possible_operations(rule.value(), of_type))?;
        let failure_action = match of_type {
            RuleType::Validate => FailureAction::compile(rule, spec),
            _ => Ok(FailureAction::ENFORCE),
        };
        let allows_existing_violations = flag_or(&rule.at("validate.allowExistingViolations"), true);
        let settings = rule.expect_only(&FIELDS).and(failure_action.as_ref().map(drop).map_err(Clone::clone));
        let settings = settings.and(allows_existing_violations.clone().map(drop));

        let settings = settings.and_then(|()| match matcher.operations() {
            [] => Err(unsupported(&rule.get("match"), "a rule of this type for only these operations")),
            _ => Ok(()),
        });

        let text = rule.value().to_string();
        let needs_roles = matcher.needs_roles() || names_roles(&text);
        Ok(Self {
            name: name.into(),
            of_type,
            is_generated,
            guard: settings.and_then(|()| Guard::compile(rule)),
            action: Action::compile(name, rule, spec, is_generated),
            needs_user: needs_roles || matcher.needs_user() || USER_VARIABLES.iter().any(|name| text.contains(name)),
            needs_roles,
            reads_secret_values: matcher.kinds().any(|it| it.names("", "Secret")) && reads_data(rule.value(), &text),
            matcher,
            failure_action: failure_action.unwrap_or_default(),
            allows_existing_violations: allows_existing_violations.unwrap_or_default(),
        })
    }

    pub(crate) fn fault(&self) -> Option<&Fault> {
        self.guard.as_ref().err().or(self.action.as_ref().err())
    }

    /// What its `context` entries and its parameters read.
    pub(crate) fn needs(&self) -> Vec<Need> {
        let mut needs = match &self.action {
            Ok(Action::Validate(validation)) => validation.needs(),
            Ok(Action::Cel(rule)) => rule.needs(),
            Ok(Action::Mutate(mutation)) => mutation.needs(),
            Ok(Action::MutateExisting(targets)) => targets.needs(),
            Ok(Action::Generate(generation)) => generation.needs(),
            Err(_) => Vec::new(),
        };
        needs.extend(self.guard.iter().flat_map(|guard| guard.context.needs()));
        needs
    }
}

impl RuleType {
    fn of(rule: &Value) -> Self {
        if is_given(&rule["generate"]) {
            Self::Generate
        } else if is_given(&rule["mutate"]["targets"]) {
            Self::MutateExisting
        } else if is_given(&rule["mutate"]) {
            Self::Mutate
        } else {
            Self::Validate
        }
    }

    pub(crate) fn is_in_admission(self) -> bool {
        matches!(self, Self::Validate | Self::Mutate)
    }
}

impl Guard {
    fn compile(rule: &Field) -> Result<Self, Fault> {
        Ok(Self {
            image_extractors: ImageExtractors::compile(&rule.get("imageExtractors"))?,
            context: Context::compile(&rule.get("context"))?,
            preconditions: Conditions::compile(&rule.get("preconditions"))?,
        })
    }
}

impl Action {
    fn compile(name: &str, rule: &Field, spec: &Field, is_generated: bool) -> Result<Self, Fault> {
        let written = rule.value();
        let given =
            ["validate", "mutate", "generate", "verifyImages"].into_iter().filter(|key| is_given(&written[key]));
        if given.count() != 1 {
            return Err(rule.invalid("must have exactly one of validate, mutate, generate and verifyImages"));
        }
        let is_cel = is_given(&written["validate"]["cel"]);
        if !is_cel && is_given(&written["celPreconditions"]) {
            return Err(rule.get("celPreconditions").invalid("can be used only with validate.cel"));
        }
        match RuleType::of(written) {
            RuleType::Generate => Generation::compile(rule, spec).map(Self::Generate),
            RuleType::MutateExisting => Targets::compile(rule, spec).map(Self::MutateExisting),
            RuleType::Mutate => Mutation::compile(&rule.get("mutate")).map(Self::Mutate),
            _ if is_given(&written["verifyImages"]) => Err(unsupported(&rule.get("verifyImages"), "verifyImages")),
            _ if is_cel => CelRule::compile(rule, is_generated).map(Self::Cel),
            RuleType::Validate => Validation::compile(name, &rule.get("validate")).map(Self::Validate),
        }
    }
}

/// Older releases of Kyverno stored `mutate: {}` and `generate: {clone: {}}` in rules of other types.
pub(crate) fn is_given(value: &Value) -> bool {
    match value {
        Value::Null => false,
        Value::Array(items) => !items.is_empty(),
        Value::Object(entries) => entries.iter().any(|(key, inner)| !key.starts_with("clone") || is_given(inner)),
        _ => true,
    }
}

/// A deletion has no object to mutate or to compare with a pattern, so it need not be sent for those.
fn possible_operations(rule: &Value, of_type: RuleType) -> &'static [&'static str] {
    let looks_beyond_object = ["deny", "foreach", "cel"].iter().any(|key| !rule["validate"][key].is_null());
    match of_type {
        RuleType::Mutate => &WRITES,
        RuleType::Validate if !looks_beyond_object => &["CREATE", "UPDATE", "CONNECT"],
        _ => &OPERATIONS,
    }
}

/// `text` is the rule as JSON.
fn reads_data(rule: &Value, text: &str) -> bool {
    let has_data = |pattern: &Value| pattern.entries().any(|(key, _)| key == "data" || key.ends_with("(data)"));
    let validate = &rule["validate"];
    // With `targets`, the patch is for other objects.
    let mutate = if is_given(&rule["mutate"]["targets"]) { &Value::Null } else { &rule["mutate"] };
    let mut patterns =
        [&validate["pattern"], &mutate["patchStrategicMerge"]].into_iter().chain(validate["anyPattern"].items());
    let paths = ["bject.data", "bject.?data", r#"bject.\"data"#, "bject['data"];
    let is_whole = |rest: &str| !rest.starts_with(['.', '[']);
    patterns.any(has_data)
        || names_whole_request(text)
        || ["request.object", "request.oldObject"].iter().any(|name| text.split(name).skip(1).any(is_whole))
        || paths.iter().any(|path| text.contains(path))
        || mutate["patchesJson6902"].text().contains("/data")
}

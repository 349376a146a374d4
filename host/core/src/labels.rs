//! Label selectors as manifests write them.

use std::collections::BTreeMap;

use reeve_contract::{Selector, SelectorError};
use serde::{Deserialize, Serialize};

/// `matchLabels` and `matchExpressions`, checked as Kubernetes checks them. The empty one matches everything.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Written", into = "Written")]
pub struct LabelSelector {
    written: Written,
    selector: Selector,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Written {
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    match_labels: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    match_expressions: Vec<Expression>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Expression {
    key: String,
    operator: Operator,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    values: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
}

#[derive(Debug, thiserror::Error)]
enum Invalid {
    #[error("the operator {0:?} needs `values`")]
    NoValues(Operator),
    #[error("the operator {0:?} takes no `values`")]
    Values(Operator),
    #[error("it {0}")]
    Label(#[from] SelectorError),
}

impl LabelSelector {
    pub fn is_empty(&self) -> bool {
        self.selector.is_empty()
    }

    /// As `matchExpressions` would write it all.
    pub fn expressions(&self) -> Vec<serde_json::Value> {
        let labels = self.written.match_labels.iter().map(|(key, value)| Expression {
            key: key.clone(),
            operator: Operator::In,
            values: vec![value.clone()],
        });
        labels.chain(self.written.match_expressions.clone()).map(|expression| serde_json::json!(expression)).collect()
    }

    pub fn matches(&self, labels: &BTreeMap<String, String>) -> bool {
        self.selector.matches(labels)
    }
}

impl TryFrom<Written> for LabelSelector {
    type Error = Invalid;

    fn try_from(written: Written) -> Result<Self, Invalid> {
        let mut selector = Selector::default();
        for (key, value) in &written.match_labels {
            selector.require(key, "In", &[value])?;
        }
        for Expression { key, operator, values } in &written.match_expressions {
            match (operator, values.is_empty()) {
                (Operator::In | Operator::NotIn, true) => return Err(Invalid::NoValues(*operator)),
                (Operator::Exists | Operator::DoesNotExist, false) => return Err(Invalid::Values(*operator)),
                _ => {}
            }
            selector.require(key, &format!("{operator:?}"), &Vec::from_iter(values.iter().map(String::as_str)))?;
        }
        Ok(Self { written, selector })
    }
}

impl From<LabelSelector> for Written {
    fn from(selector: LabelSelector) -> Self {
        selector.written
    }
}

//! The tests of Kyverno's policy library. docs/reference/test.md gives these figures.

use std::{collections::BTreeMap, fs, path::Path};

use anyhow::Result;
use reeve_harness::upstream_data;

use crate::{binary, printed::Printed};

/// Why a result can't be run, by the words of its message, with how many there are.
const CAUSES: [(&str, usize); 3] = [
    ("`image.GetMetadata` is unsupported", 9),
    ("imageRegistry is unsupported", 6),
    // The test misspells the rule's name, and Kyverno's CLI passes a result that it can't find.
    ("the policy has no rule `check-ambient-mode-enabled`", 5),
];

/// How many resources the results of the tests in a folder name.
fn results_in(folder: &Path) -> Result<usize> {
    let mut count = 0;
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.is_dir() {
            count += results_in(&path)?;
        } else if path.ends_with("kyverno-test.yaml") {
            let test = reeve_formats::documents("", &fs::read(path)?)?.remove(0);
            let results = test["results"].as_array().into_iter().flatten();
            count += results.map(|result| result["resources"].as_array().map_or(1, Vec::len)).sum::<usize>();
        }
    }
    Ok(count)
}

#[tokio::test]
async fn every_result_passes_but_those_that_need_a_registry_or_name_no_rule() -> Result<()> {
    let Some(data) = upstream_data("kyverno") else { return Ok(()) };
    let output = binary::shell()?.reeve("test --json").arg(&data).output().await?;
    let rows = Printed::of(output, 1, "test").json();
    let rows = rows.as_array().unwrap();
    let mut causes = BTreeMap::new();
    for row in rows.iter().filter(|row| row["result"] != "pass") {
        let known = CAUSES.iter().find(|(words, _)| row["message"].as_str().is_some_and(|it| it.ends_with(words)));
        *causes.entry(known.map_or_else(|| row.to_string(), |(words, _)| (*words).to_owned())).or_default() += 1;
    }
    assert_eq!(causes, BTreeMap::from(CAUSES.map(|(words, count)| (words.to_owned(), count))));
    assert_eq!(rows.len(), results_in(&data)?);
    Ok(())
}

//! Searches and filters a list, and counts what each other choice of a filter would leave.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

const MAX_CHOICES: usize = 200;
const MAX_WORDS: usize = 16;

/// By the name of a filter, its values with the most rows first.
pub type Facets = BTreeMap<String, Vec<Choice>>;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Choice {
    pub value: String,
    /// The rows that have this value, and pass the search and all the other filters.
    pub count: usize,
}

pub struct Filter<'a, const N: usize> {
    /// In lower case.
    words: Vec<String>,
    /// The name of each field, and the value that it must have. An empty value lets all pass.
    wanted: [(&'static str, &'a str); N],
    counts: [BTreeMap<String, usize>; N],
}

impl<'a, const N: usize> Filter<'a, N> {
    pub fn new(search: &str, wanted: [(&'static str, &'a str); N]) -> Self {
        let words = search.split_whitespace().take(MAX_WORDS).map(str::to_lowercase).collect();
        Self { words, wanted, counts: std::array::from_fn(|_| BTreeMap::new()) }
    }

    /// Counts a row. Each word of the search must be in one of its fields or of its other texts, in any case.
    pub fn passes(&mut self, fields: [&str; N], texts: &[&str]) -> bool {
        if !self.words.is_empty() {
            let text = [&fields[..], texts].concat().join("\n").to_lowercase();
            if !self.words.iter().all(|word| text.contains(word)) {
                return false;
            }
        }
        let differs: [bool; N] = std::array::from_fn(|at| !["", fields[at]].contains(&self.wanted[at].1));
        let differing = differs.iter().filter(|differs| **differs).count();
        for ((value, differs), counts) in fields.into_iter().zip(differs).zip(&mut self.counts) {
            if value.is_empty() || differing > usize::from(differs) {
                continue;
            }
            match counts.get_mut(value) {
                Some(count) => *count += 1,
                None => drop(counts.insert(value.to_owned(), 1)),
            }
        }
        differing == 0
    }

    pub fn facets(self) -> Facets {
        let facet = |((name, wanted), counts): ((&str, &str), BTreeMap<String, usize>)| {
            let mut choices = Vec::from_iter(counts.into_iter().map(|(value, count)| Choice { value, count }));
            choices.sort_by(|a, b| b.count.cmp(&a.count).then_with(|| a.value.cmp(&b.value)));
            let rest = choices.split_off(choices.len().min(MAX_CHOICES));
            choices.extend(rest.into_iter().find(|choice| choice.value == wanted));
            (name.to_owned(), choices)
        };
        self.wanted.into_iter().zip(self.counts).map(facet).collect()
    }
}

/// As a filter's value, where an empty one would mean any.
pub fn namespace_choice(namespace: &str) -> &str {
    if namespace.is_empty() { "-" } else { namespace }
}

/// `PLUGIN`, or `PLUGIN/POLICY` for a plugin that holds many.
pub fn policy_choice(plugin: &str, policy: &str) -> String {
    if policy.is_empty() { plugin.to_owned() } else { format!("{plugin}/{policy}") }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const ROWS: [([&str; 2], &str); 4] =
        [(["a", "p"], "No Öwner"), (["a", "q"], "no limits"), (["b", "p"], "no owner"), (["b", ""], "root")];

    fn passing<const N: usize>(filter: &mut Filter<N>, rows: &[([&str; N], &str)]) -> Vec<usize> {
        (0..rows.len()).filter(|at| filter.passes(rows[*at].0, &[rows[*at].1])).collect()
    }

    #[test]
    fn each_word_must_be_somewhere_in_a_row_in_any_case() {
        for (search, expected) in [("", &[0, 1, 2, 3][..]), (" NO  öwner", &[0]), ("owner B", &[2]), ("ap", &[])] {
            assert_eq!(passing(&mut Filter::new(search, [("x", ""), ("y", "")]), &ROWS), expected, "{search}");
        }
    }

    #[test]
    fn a_facet_counts_what_passes_the_other_filters() {
        let mut filter = Filter::new("", [("namespace", "b"), ("policy", "p")]);
        assert_eq!(passing(&mut filter, &ROWS), [2]);
        let one = |value: &str| json!({"value": value, "count": 1});
        assert_eq!(json!(filter.facets()), json!({"namespace": [one("a"), one("b")], "policy": [one("p")]}));
    }

    #[test]
    fn a_long_facet_keeps_its_largest_choices_and_the_chosen_one() {
        let names = Vec::from_iter((0..300).chain([299]).map(|number| format!("{number:03}")));
        let mut filter = Filter::new("", [("name", "250")]);
        assert_eq!(passing(&mut filter, &Vec::from_iter(names.iter().map(|name| ([&**name], "")))), [250]);
        let choices = &filter.facets()["name"];
        assert_eq!((choices.len(), &*choices[0].value, &*choices[MAX_CHOICES].value), (MAX_CHOICES + 1, "299", "250"));
    }
}

//! The commands that the page offers to copy. Tenants choose many of their words.

use std::path::PathBuf;

use reeve_console::{Setup, remote::Accounts};
use reeve_core::{Hold, Reference};
use serde::Serialize;

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub(crate) struct Command {
    pub label: String,
    pub line: String,
}

/// Makes each command with the flags that reach this engine, from any directory.
#[derive(Clone)]
pub(crate) enum Commands {
    Local {
        state: PathBuf,
        /// The settings file, if there is one.
        config: Option<PathBuf>,
        /// None while no engine answers.
        setup: Option<Setup>,
    },
    InCluster {
        kubeconfig: Option<PathBuf>,
        context: Option<String>,
        accounts: Accounts,
        /// Whoever runs `reeve ui`, if the API server says.
        user: Option<String>,
    },
}

/// None once it has a word that can't be pasted safely.
struct Line(Option<Vec<String>>);

impl Line {
    /// These words are Reeve's own.
    fn of(words: &str) -> Self {
        Self(Some(words.split(' ').map(String::from).collect()))
    }

    /// A terminal acts on a control character even between quotes.
    fn push(self, word: Option<&str>) -> Self {
        let word = word.filter(|word| !word.contains(char::is_control));
        Self(self.0.zip(word).map(|(words, word)| [words, vec![word.to_owned()]].concat()))
    }

    fn word(self, word: &str) -> Self {
        self.push(Some(word).filter(|word| !word.is_empty() && !word.starts_with('-')))
    }

    /// An empty value leaves the flag out.
    fn flag(self, name: &str, value: &str) -> Self {
        match value {
            "" => self,
            _ if value.starts_with('-') => self.push(Some(&format!("{name}={value}"))),
            _ => self.push(Some(name)).push(Some(value)),
        }
    }

    fn path(self, name: &str, path: Option<&PathBuf>) -> Self {
        match path.map(|path| path.to_str()) {
            None => self,
            Some(None) => Self(None),
            Some(Some(path)) => self.flag(name, path),
        }
    }

    fn cluster(self, kubeconfig: &Option<PathBuf>, context: &Option<String>) -> Self {
        self.path("--kubeconfig", kubeconfig.as_ref()).flag("--context", context.as_deref().unwrap_or_default())
    }

    fn labelled(self, label: &str) -> Option<Command> {
        Some(Command { label: label.to_owned(), line: shlex::try_join(self.0?.iter().map(String::as_str)).ok()? })
    }
}

impl Commands {
    pub(crate) fn run(&self) -> Option<Command> {
        let Self::Local { state, config, .. } = self else { return None };
        let line = Line::of("reeve run").path("--state", Some(state)).path("--config", config.as_ref());
        line.labelled("Start the engine")
    }

    pub(crate) fn bind_role(&self, role: &str) -> Option<Command> {
        let Self::InCluster { accounts, user: Some(user), .. } = self else { return None };
        let name = format!("{role}-{}", user.replace(['/', '%'], "-"));
        let line = Line::of("kubectl create rolebinding").word(&name).flag("--role", role).flag("--user", user);
        self.to_cluster(line.flag("--namespace", &accounts.namespace)).labelled("Ask an administrator to run")
    }

    /// Of one replica, or of any.
    pub(crate) fn logs(&self, replica: Option<&str>) -> Option<Command> {
        let Self::InCluster { accounts: Accounts { namespace, installation }, .. } = self else { return None };
        let line = Line::of("kubectl logs").word(replica.unwrap_or(&format!("deployment/{installation}")));
        self.to_cluster(line.flag("--namespace", namespace)).labelled("Read the log")
    }

    pub(crate) fn describe_pod(&self, replica: &str) -> Option<Command> {
        let Self::InCluster { accounts, .. } = self else { return None };
        let line = Line::of("kubectl describe pod").word(replica).flag("--namespace", &accounts.namespace);
        self.to_cluster(line).labelled("See the pod's events")
    }

    pub(crate) fn status(&self) -> Option<Command> {
        let line = self.to_engine(Line::of("reeve status"));
        match self {
            Self::Local { setup, .. } => line.flag("--admin-listen", &setup.as_ref()?.admin_listen),
            Self::InCluster { .. } => line,
        }
        .labelled("Check again after a fix")
    }

    pub(crate) fn why(&self, Reference { source, kind, namespace, name }: &Reference) -> Option<Command> {
        let source = if source == "kubernetes" { "" } else { source };
        let line = Line::of("reeve why").word(&format!("{kind}/{name}"));
        self.to_engine(line.flag("--namespace", namespace).flag("--source", source)).labelled("Ask why")
    }

    pub(crate) fn edit(&self, label: &str, object: &Reference) -> Option<Command> {
        self.on_object("kubectl edit", object).labelled(label)
    }

    pub(crate) fn delete(&self, label: &str, object: &Reference) -> Option<Command> {
        self.on_object("kubectl delete", object).labelled(label)
    }

    /// One for each stored policy's part, so that none releases what another policy would delete.
    pub(crate) fn release(&self, plugin: &str, hold: &Hold) -> Vec<Command> {
        let line = |start| Line::of(start).word(plugin);
        let list = self.to_engine(line("reeve plugin release --dry-run")).labelled("List the held deletions");
        let release = |Hold { id, policy, .. }: &Hold| {
            let whose = policy.as_ref().map_or("them".into(), |policy| format!("those of {policy}"));
            self.to_engine(line("reeve plugin release").flag("--id", id)).labelled(&format!("Let {whose} be deleted"))
        };
        list.into_iter().chain(hold.each().iter().filter_map(release)).collect()
    }

    pub(crate) fn record(&self, plugin: &str) -> Option<Command> {
        match self {
            Self::Local { .. } => {
                self.to_engine(Line::of("reeve plugin record").word(plugin)).labelled("Record its next call, to replay")
            }
            Self::InCluster { .. } => self
                .to_engine(Line::of("reeve plugin record --saved").word(plugin))
                .labelled("Fetch a failed call, to replay"),
        }
    }

    /// A cluster's grants are in files that only their keeper has.
    pub(crate) fn grant(&self, plugin: &str) -> Option<Command> {
        let Self::Local { config, setup: Some(setup), .. } = self else { return None };
        let line = Line::of("reeve plugin grant --dry-run").word(plugin).path("--plugins", Some(&setup.plugins));
        line.path("--config", config.as_ref()).labelled("Review the rights that it asks for")
    }

    /// `reeve plan` loads the plugin from a directory.
    pub(crate) fn plan(&self, label: &str) -> Option<Command> {
        let Self::Local { config, setup: Some(setup), .. } = self else { return None };
        let line = Line::of("reeve plan").word(label).path("--plugins", Some(&setup.plugins));
        let line = line.path("--policies", setup.policies.as_ref()).path("--config", config.as_ref());
        self.to_cluster(line).labelled("List all its planned writes")
    }

    pub(crate) fn promote(&self, plugin: &str) -> Option<Command> {
        let line = Line::of("reeve plugin promote").word(plugin);
        match self {
            Self::Local { config, setup, .. } => {
                let Setup { plugins, admin_listen, .. } = setup.as_ref()?;
                let line = line.path("--plugins", Some(plugins)).flag("--admin-listen", admin_listen);
                line.path("--config", config.as_ref())
            }
            Self::InCluster { .. } => self.to_engine(line),
        }
        .labelled("Promote it")
    }

    pub(crate) fn backtest(&self, plugin: &str) -> Option<Command> {
        self.with_config(self.to_engine(Line::of("reeve backtest").word(plugin))).labelled("Run it in a terminal")
    }

    /// With no revision, to the last good one before the latest change.
    pub(crate) fn roll_back(&self, plugin: &str, revision: Option<u64>) -> Option<Command> {
        let to = revision.map(|number| number.to_string()).unwrap_or_default();
        let line = Line::of("reeve plugin rollback").word(plugin).flag("--to", &to);
        let line = match self {
            Self::Local { setup, .. } => line.path("--plugins", Some(&setup.as_ref()?.plugins)),
            Self::InCluster { .. } => line,
        };
        self.with_config(self.to_engine(line)).labelled("Roll back")
    }

    pub(crate) fn keep_reports(&self) -> Option<Command> {
        match self {
            Self::Local { config, setup, .. } => {
                let setup = setup.as_ref()?;
                let line = Line::of("reeve audit").path("--plugins", Some(&setup.plugins));
                let line = line.path("--policies", setup.policies.as_ref()).path("--config", config.as_ref());
                self.to_cluster(line).labelled("List the violations once")
            }
            Self::InCluster { kubeconfig, context, accounts, .. } => Line::of("helm upgrade")
                .word(&accounts.installation)
                .word("deploy/helm/reeve")
                .flag("--namespace", &accounts.namespace)
                .push(Some("--reuse-values"))
                .flag("--set", "reports=true")
                .path("--kubeconfig", kubeconfig.as_ref())
                .flag("--kube-context", context.as_deref().unwrap_or_default())
                .labelled("Turn reports on"),
        }
    }

    /// For an object of the source `files`.
    pub(crate) fn find_policy_file(&self, name: &str) -> Option<Command> {
        let Self::Local { setup: Some(setup), .. } = self else { return None };
        let line = Line::of("grep -rlF -e").push(Some(name)).word(setup.policies.as_ref()?.to_str()?);
        line.labelled("Find its file")
    }

    fn on_object(&self, start: &str, Reference { source, kind, namespace, name }: &Reference) -> Line {
        if source != "kubernetes" {
            return Line(None);
        }
        self.to_cluster(Line::of(start).word(&format!("{kind}/{name}")).flag("--namespace", namespace))
    }

    fn with_config(&self, line: Line) -> Line {
        match self {
            Self::Local { config, .. } => line.path("--config", config.as_ref()),
            Self::InCluster { .. } => line,
        }
    }

    /// For the commands that ask the running engine.
    fn to_engine(&self, line: Line) -> Line {
        match self {
            Self::Local { state, .. } => line.path("--state", Some(state)),
            Self::InCluster { accounts: Accounts { namespace, installation }, .. } => {
                self.to_cluster(line).flag("--reeve-namespace", namespace).flag("--installation", installation)
            }
        }
    }

    /// For the commands that ask the engine's cluster.
    fn to_cluster(&self, line: Line) -> Line {
        match self {
            Self::Local { setup: None, .. } => Line(None),
            Self::Local { setup: Some(Setup { kubeconfig, context, .. }), .. }
            | Self::InCluster { kubeconfig, context, .. } => line.cluster(kubeconfig, context),
        }
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;

    pub(crate) fn in_cluster() -> Commands {
        let (context, user) = (Some("my prod".into()), Some("ann".into()));
        Commands::InCluster { kubeconfig: None, context, accounts: Accounts::new("tools", "blue"), user }
    }

    fn role(namespace: &str, name: &str) -> Reference {
        Reference { source: "kubernetes".into(), kind: "Role".into(), namespace: namespace.into(), name: name.into() }
    }

    #[test]
    fn a_command_reaches_the_engine_that_the_page_shows() {
        let setup = Setup { plugins: "/r/plugins".into(), kubeconfig: Some("/r/kube".into()), ..Setup::default() };
        let local = Commands::Local { state: "/r/my state".into(), config: None, setup: Some(setup) };
        let hold = Hold { id: "4f".into(), policy: None, deletions: 1, undecided: 0, owned: 1, parts: Vec::new() };
        for (command, line) in [
            (local.release("teams", &hold).pop(), "reeve plugin release teams --id 4f --state '/r/my state'"),
            (local.edit("", &role("a", "b")), "kubectl edit Role/b --namespace a --kubeconfig /r/kube"),
            (
                in_cluster().promote("teams"),
                "reeve plugin promote teams --context 'my prod' --reeve-namespace tools --installation blue",
            ),
            (
                in_cluster().bind_role("blue-viewer"),
                "kubectl create rolebinding blue-viewer-ann --role blue-viewer --user ann --namespace tools --context 'my prod'",
            ),
        ] {
            assert_eq!(command.unwrap().line, line);
        }
    }

    #[test]
    fn a_shell_reads_any_name_as_one_word() {
        for name in ["a b", "$(echo x)", "`echo x`", "it's; echo x", "\"\\", "*", "~", "a!b", "<b>é</b>", "#", "{a,b}"]
        {
            let line = in_cluster().edit("", &role(name, name)).unwrap().line;
            let script = line.replacen("kubectl edit", r"printf '%s\n'", 1);
            let printed = std::process::Command::new("sh").args(["-c", &script]).output().unwrap().stdout;
            assert_eq!(
                String::from_utf8(printed).unwrap(),
                format!("Role/{name}\n--namespace\n{name}\n--context\nmy prod\n")
            );
        }
    }

    #[test]
    fn no_name_becomes_a_flag_or_steers_the_terminal() {
        let line = in_cluster().edit("", &role("--all", "b")).unwrap().line;
        assert!(line.starts_with("kubectl edit Role/b '--namespace=--all' "), "{line}");
        assert_eq!(in_cluster().promote("--help"), None);
        for name in ["a\nb", "a\u{15}b", "\u{1b}[201~", "\0"] {
            assert_eq!(in_cluster().why(&role("a", name)), None, "{name:?}");
        }
    }
}

mod engine;
mod policies;
mod replicas;

use std::{fmt::Display, process::ExitCode};

use anyhow::{Context, Result};
use reeve_console::{AdminRequest, Note, Status, client, installation::Installation};
use reeve_engine::Differences;
use reeve_runtime::settings::Settings;
use serde_json::json;

use crate::{
    exit::exit_code,
    flags::engine::EngineFlags,
    terminal::{Output, note},
};

/// It exits with 1 if the engine is not ready. In a cluster, every replica must answer and be ready, all must serve the
/// same versions and configs, and one must lead.
#[derive(clap::Args)]
pub(crate) struct ShowStatus {
    #[command(flatten)]
    engine: EngineFlags,
    /// The engine's admin address [default: 127.0.0.1:9440]
    #[arg(long, env = "REEVE_ADMIN_LISTEN", value_name = "ADDR")]
    admin_listen: Option<String>,
    #[command(flatten)]
    output: Output,
}

#[derive(serde::Serialize)]
struct Report<'a> {
    #[serde(flatten)]
    status: Option<&'a Status>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    differences: Vec<Differences>,
}

impl ShowStatus {
    pub(crate) async fn run(self) -> Result<ExitCode> {
        self.engine.cluster.refuse("--admin-listen", "REEVE_ADMIN_LISTEN", self.admin_listen.as_ref())?;
        match self.engine.installation().await? {
            Some(installation) => self.of_installation(&installation).await,
            None => self.of_local_engine().await,
        }
    }

    async fn of_local_engine(self) -> Result<ExitCode> {
        let settings = self.engine.under(Settings { admin_listen: self.admin_listen, ..Settings::default() })?;
        let address = settings.admin_listen();
        let status = client::fetch_status(address).await.with_context(|| {
            format!(
                "no engine answers at {address}; start `reeve run`, or give --admin-listen, or for Reeve in a cluster \
                 --kubeconfig or --context"
            )
        })?;
        let mut differences = Vec::new();
        if has_shadows(&status) {
            let asked = client::ask(settings.state(), &AdminRequest::Differences).await;
            differences = asked.inspect_err(note_no_examples).unwrap_or_default();
        }
        let text = [
            engine::heading(&status.engine)?,
            engine::tables(&status),
            engine::paragraph(status.notes().iter().map(Note::to_string).collect()),
            engine::shadows(&status, &differences)?,
        ];
        self.output.print(&Report { status: Some(&status), differences }, &text.concat())?;
        Ok(exit_code(status.engine.ready))
    }

    async fn of_installation(self, installation: &Installation) -> Result<ExitCode> {
        let all = installation.replicas().await?;
        let (combined, mismatches, accounts) = (all.combined(), all.mismatches(), installation.accounts());
        let mut text = replicas::render(accounts, &all, &mismatches);
        let mut differences = Vec::new();
        if let Some(status) = &combined {
            if has_shadows(status) {
                let errors;
                (differences, errors) = installation.differences(&all).await;
                errors.iter().for_each(note_no_examples);
            }
            text += &engine::tables(status);
            text += &engine::paragraph(replicas::notes(&all));
            text += &engine::shadows(status, &differences)?;
        }
        let mut report = json!(Report { status: combined.as_ref(), differences });
        report["ready"] = all.are_ready().into();
        report["leader"] = all.have_a_leader().into();
        report["installation"] = json!({"namespace": accounts.namespace, "name": accounts.installation});
        report["replicas"] = json!(all);
        report["mismatches"] = json!(mismatches);
        self.output.print(&report, &text)?;
        Ok(exit_code(all.are_ready() && all.have_a_leader() && mismatches.is_empty()))
    }
}

fn has_shadows(status: &Status) -> bool {
    status.versions().any(|plugin| plugin.shadow.is_some())
}

/// The rest of the status is of use without them, as to a viewer, who may not see them.
fn note_no_examples(error: &impl Display) {
    note(format!("no examples of differences: {error}"));
}

use anyhow::Result;
use reeve_console::RunningEngine;
use reeve_ui::{Target, Ui};

use crate::{
    exit::UsageError,
    flags::engine::EngineFlags,
    terminal::{note, print},
};

/// It prints the page's URL, and serves until it is stopped. The URL holds a token: whoever has it on this machine can
/// read all that the page shows. The page only reads, with your rights.
#[derive(clap::Args)]
pub(crate) struct ServeUi {
    /// The port on 127.0.0.1 [default: any that is free]
    #[arg(long, value_name = "PORT")]
    port: Option<u16>,
    #[command(flatten)]
    engine: EngineFlags,
}

impl ServeUi {
    pub(crate) async fn run(self) -> Result<()> {
        let ui = Ui::bind(self.port.unwrap_or(0)).await.map_err(UsageError::of)?;
        let target = match self.engine.find().await? {
            RunningEngine::Local(state) => Target::local(state, self.engine.file)?,
            RunningEngine::InCluster(installation) => {
                Target::in_cluster(
                    installation,
                    self.engine.cluster.kubeconfig,
                    self.engine.cluster.context,
                    self.engine.file,
                )
                .await?
            }
        };
        note("open this URL in a browser on this machine, and keep it to yourself; Ctrl-C stops the server");
        print(&format!("{}\n", ui.url()))?;
        ui.serve(target).await;
        Ok(())
    }
}

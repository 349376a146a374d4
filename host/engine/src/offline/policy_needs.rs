//! Finds out which kinds a plugin's stored policies need, in whatever language they are written.

use reeve_contract::{Extension, Right};
use reeve_sandbox::Hook;

use super::{OfflineEngine, admission::every_kind};
use crate::{Described, LoadPhase, Loaded, Refusal};

impl OfflineEngine {
    /// What the plugin's hook `extend` asks for, given the policies in this engine's sources. The plugin may read every
    /// kind meanwhile, since one policy may lead to others, as a template does to its constraints.
    pub async fn extension_of(&mut self, loaded: Loaded) -> Result<Extension, Refusal> {
        let Loaded { paths, mut spec, plugin, description, .. } = loaded;
        spec.config.grant.objects.extend(every_kind(&[Right::Read]));
        let (running, unanswered) = (self.versions.len(), |why: String| paths.refusal(LoadPhase::Index, why));
        self.start(Described { paths: paths.clone(), spec, plugin, description }.check_grant()?, Hook::Extend).await?;
        let Some((_, version)) = self.versions.get(running) else { return Ok(Extension::default()) };
        let worker = version.worker.handle();
        let answer = worker.ask(|controller| controller.extension().cloned().map_err(str::to_owned));
        answer
            .await
            .ok_or_else(|| unanswered("its thread crashed, which is a fault in Reeve".into()))?
            .map_err(unanswered)
    }
}

//! A plugin that is compiled once, and started anew on each test's objects.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use reeve_contract::ObjectRef;
use reeve_core::Object;
use reeve_engine::{
    Described, Environment, ExtraGrant, Loader, Mode, OfflineEngine, Paths, PluginConfig, PluginFiles, PluginSpec,
    Refusal,
};
use reeve_sandbox::Module;
use reeve_sources::StaticSource;
use serde_json::{Map, Value};

pub(crate) type Objects = BTreeMap<ObjectRef, Object>;

pub struct CompiledPlugin {
    loader: Loader,
    paths: Paths,
    spec: PluginSpec,
    module: Module,
}

impl CompiledPlugin {
    /// Blocks. Its mode plays no part in a test.
    pub fn new(loader: Loader, files: PluginFiles) -> Result<Self, Refusal> {
        let config = PluginConfig { mode: Mode::Enforce, ..loader.config(&files)? };
        let spec = loader.spec(&files, config)?;
        let module = loader.compile(&files.paths, &spec.module, &|| false)?;
        Ok(Self { loader, paths: files.paths, spec, module })
    }

    pub(crate) fn name(&self) -> &str {
        &self.paths.name
    }

    /// An engine in which `policies` are the source `files`, and `inventory` is the cluster.
    pub(crate) async fn start(
        &self,
        settings: Map<String, Value>,
        policies: Objects,
        inventory: Objects,
    ) -> Result<OfflineEngine, Refusal> {
        let mut sources = StaticSource::in_place_of_a_cluster(inventory);
        sources.insert("files".into(), Arc::new(StaticSource::in_place_of_a_folder(policies)));
        let mut engine = OfflineEngine::new(Environment {
            installation: "reeve".into(),
            namespace: None,
            loader: self.loader.clone(),
            sources,
            source_factories: Vec::new(),
            // These sources are never out of reach.
            stale_after: Duration::from_hours(24),
            secret_fields: Default::default(),
            leadership: Default::default(),
        })
        .without_units();
        let mut config = self.spec.config.clone();
        config.settings.extend(settings);
        let described = Described::new(&self.paths, self.module.clone(), self.spec.with_config(config))?;
        engine.start_loaded(described.check_grant()?, ExtraGrant::ReadMutateAndReveal).await?;
        Ok(engine)
    }
}

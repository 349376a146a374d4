mod folder;
mod manifests;
mod settings;

// The types of Kubernetes' objects that the helpers use. They come from the package kubernetes-models, which has all
// the others too. Nothing of it is in a plugin's module, and in a project without it these types are `any`.

// @ts-ignore A project needn't have the package.
/** @typedef {import("kubernetes-models/v1").IContainer} Container */

// @ts-ignore A project needn't have the package.
/** @typedef {import("kubernetes-models/v1").IPodSpec} PodSpec */

// @ts-ignore A project needn't have the package.
/** @typedef {NonNullable<import("kubernetes-models/v1").IPod["metadata"]>} Metadata */

export {};

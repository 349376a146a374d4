// What the SDK's modules share about JSON. Nothing here is for plugins to call.

/**
 * A JSON document, such as an object's body. Name a narrower type where you read one.
 * @typedef {any} Json
 */

/** @type {(value: Json) => boolean} */
export const isMap = (value) => typeof value === "object" && value !== null && !Array.isArray(value);

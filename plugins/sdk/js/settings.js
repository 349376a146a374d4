// Reads the settings in a plugin config, by the plugin's defaults. Nothing here is for plugins to call.

/** @import { Json } from "./json.js" */
import { Quantity } from "./quantity.js";
import { Selector } from "./selector.js";

/** Each key must be one of the defaults, and of its type. */
export function settingsOf(/** @type {Json} */ config, /** @type {Json} */ defaults = {}) {
  const given = Object.entries(config).map(([key, value]) => {
    if (!Object.hasOwn(defaults, key)) {
      const known = Object.keys(defaults).join(", ");
      const cause = known ? `unknown key; expected one of ${known}` : "this plugin has no settings";
      throw new Error(`config.${key}: ${cause}`);
    }
    const setting = read(key, value, defaults[key]);
    if (!Array.isArray(setting)) return [key, setting];
    return [key, setting.map((item, at) => read(`${key}[${at}]`, item, defaults[key]?.[0]))];
  });
  return { ...defaults, ...Object.fromEntries(given) };
}

function read(/** @type {string} */ path, /** @type {Json} */ value, /** @type {Json} */ model) {
  try {
    if (model instanceof Quantity) return Quantity.parse(value);
    if (model instanceof Selector) return Selector.parse(value);
  } catch (/** @type {Json} */ error) {
    throw new Error(`config.${path}: ${error.message}`, { cause: error });
  }
  if (typeOf(model) === "nothing" || typeOf(value) === typeOf(model)) return value;
  throw new Error(`config.${path}: expected ${typeOf(model)}, found ${typeOf(value)}`);
}

function typeOf(/** @type {unknown} */ value) {
  if (value === null || value === undefined) return "nothing";
  return Array.isArray(value) ? "a list" : typeof value === "object" ? "a map" : `a ${typeof value}`;
}

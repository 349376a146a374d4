// Guards an object of which the description declares only some `fields`. Nothing here is for plugins to call.

/** @import { Json } from "./json.js" */
import { isMap } from "./json.js";

// Only the host can start an object with this, since an object's own JSON has no space there.
const ANNOUNCEMENT = '{ "$fields":';

/** @type {(text: string) => Json} */
export function parseObject(text) {
  const body = JSON.parse(text);
  return text.startsWith(ANNOUNCEMENT) ? guard(body, body.$fields, "") : body;
}

/** @type {(value: Json, declared: Json, path: string) => Json} */
function guard(value, declared, path) {
  if (declared === true) return value;
  const each = declared["*"];
  if (Array.isArray(value)) return value.map((item) => guard(item, each ?? true, `${path}/*`));
  if (!isMap(value)) return value;
  const keys = Object.keys(value).filter((key) => each || Object.hasOwn(declared, key));
  const map = Object.fromEntries(keys.map((key) => [key, guard(value[key], each ?? declared[key], `${path}/${key}`)]));
  return each ? map : part(map, declared, path);
}

/**
 * A map of which only some keys are declared.
 * @type {(map: Json, declared: Json, path: string) => Json}
 */
function part(map, declared, path) {
  function checked(/** @type {string | symbol} */ key) {
    // The language itself asks any object for these.
    const isBuiltIn = typeof key === "symbol" || key === "toJSON" || key in Object.prototype;
    if (isBuiltIn || Object.hasOwn(declared, key)) return key;
    throw new RangeError(`${path}/${key} is not among the declared fields`);
  }

  return new Proxy(map, {
    get: (target, key) => target[checked(key)],
    has: (target, key) => checked(key) in target,
    getOwnPropertyDescriptor: (target, key) => Object.getOwnPropertyDescriptor(target, checked(key)),
    ownKeys() {
      throw new RangeError(`only some fields of ${path || "the object"} are declared, so it can't be read whole`);
    },
  });
}

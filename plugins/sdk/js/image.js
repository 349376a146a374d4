// References to container images.

const DOCKER_HUB = "docker.io";
const MAX_REPOSITORY_LENGTH = 255;

const REGISTRY = /^(?:[a-z\d]+(?:(?:\.|-+)[a-z\d]+)*|\[[a-f\d:]+\])(?::\d+)?$/i;
const REPOSITORY = /^[a-z\d]+(?:(?:[./_]|__|-+)[a-z\d]+)*$/;
const TAG = /^\w[\w.-]{0,127}$/;
const DIGEST = /^(?:sha256:[a-f\d]{64}|sha384:[a-f\d]{96}|sha512:[a-f\d]{128})$/;
/** A runtime would take this for an image's ID. */
const ID = /^[a-f\d]{64}$/;

/** An image's reference, completed as a container runtime completes it: `nginx` is `docker.io/library/nginx`. */
export class Image {
  /**
   * @param {string} registry A host, perhaps with a port.
   * @param {string} repository The path within the registry.
   * @param {string} [tag]
   * @param {string} [digest]
   */
  constructor(registry, repository, tag, digest) {
    this.registry = registry;
    this.repository = repository;
    this.tag = tag;
    this.digest = digest;
  }

  /**
   * It throws if the text is no reference, and says which part is wrong.
   * @param {string} text
   */
  static parse(text) {
    const [name, digest] = splitOff(text, "@");
    const [first, afterFirst] = splitOff(name, "/");
    const namesRegistry = afterFirst !== undefined && (first === "localhost" || /[.:A-Z]/.test(first));
    const registry = namesRegistry && first !== "index.docker.io" ? first : DOCKER_HUB;
    const [path, tag] = splitOff(namesRegistry ? afterFirst : name, ":");
    const repository = registry === DOCKER_HUB && !path.includes("/") ? `library/${path}` : path;

    if (!REGISTRY.test(registry)) throw new RangeError("an image's registry is a host, with an optional port");
    if (repository.length > MAX_REPOSITORY_LENGTH || !REPOSITORY.test(path) || ID.test(text)) {
      throw new RangeError("an image's repository is a path of up to 255 lower-case letters, digits and separators");
    }
    if (tag !== undefined && !TAG.test(tag)) {
      throw new RangeError("an image's tag is up to 128 letters, digits, underscores, dots and hyphens");
    }
    if (digest !== undefined && !DIGEST.test(digest)) {
      throw new RangeError("an image's digest is sha256, sha384 or sha512, a colon, and the hash in lower case");
    }
    return new Image(registry, repository, tag, digest);
  }

  /** @param {string} text */
  static canParse(text) {
    try {
      return Boolean(Image.parse(text));
    } catch (error) {
      if (error instanceof RangeError) return false;
      throw error;
    }
  }

  /** The registry and the repository. */
  name() {
    return `${this.registry}/${this.repository}`;
  }

  /**
   * Whether it is in a registry, or at or below a path in one. `registry.example/team` doesn't hold
   * `registry.example/teamwork`.
   * @param {string} place
   */
  isUnder(place) {
    // A host is the same host in capitals, which would otherwise slip past a list of forbidden registries.
    const asPrefix = (/** @type {string} */ name) => `${name.replace(/\/+$/, "")}/`.toLowerCase();
    return asPrefix(this.name()).startsWith(asPrefix(place));
  }

  /** Whether the tag `latest` is pulled, as it is when there is no tag and no digest. */
  isLatest() {
    return this.digest === undefined && (this.tag ?? "latest") === "latest";
  }

  /** The reference in full. */
  toString() {
    return `${this.name()}${this.tag ? `:${this.tag}` : ""}${this.digest ? `@${this.digest}` : ""}`;
  }

  toJSON() {
    return this.toString();
  }
}

/** @type {(text: string, separator: string) => [head: string, tail?: string]} */
function splitOff(text, separator) {
  const at = text.indexOf(separator);
  return at < 0 ? [text] : [text.slice(0, at), text.slice(at + 1)];
}

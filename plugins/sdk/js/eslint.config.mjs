import js from "@eslint/js";

// tsc knows which globals there are, and which types a comment uses.
export default [js.configs.recommended, { rules: { "no-undef": "off", eqeqeq: "error", "prefer-const": "error" } }];

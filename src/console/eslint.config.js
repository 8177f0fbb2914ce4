import js from "@eslint/js";
import typescript from "typescript-eslint";

const html = ["innerHTML", "outerHTML", "insertAdjacentHTML"];

export default typescript.config(js.configs.recommended, {
  files: ["**/*.ts"],
  extends: [typescript.configs.strictTypeChecked],
  languageOptions: { parserOptions: { project: "tsconfig.json" } },
  rules: {
    "no-restricted-properties": [
      "error",
      ...html.map((property) => ({ property, message: "Text is never HTML: use element()." })),
    ],
    "@typescript-eslint/no-confusing-void-expression": ["error", { ignoreArrowShorthand: true }],
    "@typescript-eslint/restrict-template-expressions": ["error", { allowNumber: true }],
    "@typescript-eslint/no-floating-promises": [
      "error",
      { allowForKnownSafeCalls: [{ from: "package", package: "node:test", name: "test" }] },
    ],
  },
});

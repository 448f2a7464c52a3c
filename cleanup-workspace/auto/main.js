const { appendFileSync } = require("node:fs");

const inputs = Object.fromEntries(Object.entries(process.env).filter(([name]) => name.startsWith("INPUT_")));
try {
  appendFileSync(process.env.GITHUB_STATE, `inputs=${JSON.stringify(inputs)}\n`);
} catch (error) {
  console.log(`::warning::The workspace will not be cleaned after this job: saving the inputs failed (${error.code}).`);
}
require("./launch.js")("step", inputs, (status) => {
  process.exitCode = status;
});

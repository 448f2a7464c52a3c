// Only a node action can have a post step, so this one hands its inputs to the command that the composite runs.
const { spawn } = require("node:child_process");
const path = require("node:path");

module.exports = function launch(phase, inputs, onExit) {
  const env = { ...process.env };
  for (const [name, value] of Object.entries(inputs)) {
    // sh drops a variable whose name has a hyphen, which would turn INPUT_DRY-RUN into a real wipe.
    env[`ACCEL_${name.replaceAll("-", "_")}`] = value;
  }
  const launcher = path.join(__dirname, "../../launcher/launch.sh");
  const command = [launcher, "cleanup-workspace", "--action", "--phase", phase];
  const child = spawn("/bin/sh", command, { env, stdio: "inherit" });
  // The runner signals only a step's top process.
  for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) process.on(signal, () => child.kill(signal));
  child.on("error", (error) => console.error(`Cannot start the cleanup: ${error.message}`));
  child.on("close", (status) => onExit(status ?? 1));
};

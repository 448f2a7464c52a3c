require("./launch.js")("step", (status) => {
  process.exitCode = status;
});

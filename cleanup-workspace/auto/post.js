// The job's result stands: the next job's first pass is the gate.
require("./launch.js")("post", (status) => {
  if (status) console.log("::warning::The workspace was not cleaned after this job.");
});

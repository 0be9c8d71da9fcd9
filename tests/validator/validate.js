// Prints, as JSON, the errors that Khronos's validator finds in each GLB named on the command line.
const fs = require("fs");
const validator = require("gltf-validator");

const errorsOf = async (path) => {
  const report = await validator.validateBytes(new Uint8Array(fs.readFileSync(path)));
  return [path, report.issues.messages.filter((message) => message.severity === 0)];
};

Promise.all(process.argv.slice(2).map(errorsOf)).then((all) => console.log(JSON.stringify(Object.fromEntries(all))));

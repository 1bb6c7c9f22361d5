// Runs the WebAssembly build of Perfetto's trace processor, which expects to be a web worker.
// Usage: node perfetto_engine.js FOLDER < requests > replies   (both TraceProcessorRpcStream)
const fs = require("fs");
const path = require("path");
const vm = require("vm");

const folder = process.argv[2];

const worker = {
  WorkerGlobalScope: class {},
  XMLHttpRequest: class {
    open(_method, name) {
      this.response = fs.readFileSync(path.join(folder, name));
    }
    send() {}
  },
  location: { href: "worker:" },
  console: new console.Console(process.stderr),
  Uint8Array, TextDecoder, URL, crypto, performance, setTimeout, clearTimeout,
};
worker.self = worker;
vm.runInNewContext(fs.readFileSync(path.join(folder, "engine_bundle.js"), "utf8"), worker);

// The engine finishes starting in a promise, and those run before timers.
setTimeout(() => {
  const port = { postMessage: (bytes) => process.stdout.write(bytes) };
  worker.onmessage({ data: port });
  port.onmessage({ data: new Uint8Array(fs.readFileSync(0)) });
});

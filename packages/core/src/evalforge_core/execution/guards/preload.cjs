// Runs at the start of each Node.js process of the control, and keeps it out of the working tree.
const fs = require("node:fs");
const modules = require("node:module");
const net = require("node:net");
const path = require("node:path");
const { fileURLToPath, pathToFileURL } = require("node:url");
const config = require("./guard.json");

// Exits without an exception, which the evaluator would record as a failed case.
function abort(reason, subject) {
  fs.writeFileSync(config.abort_file, config.messages[reason].replace("{}", () => subject));
  process.exit(1);
}

const isInside = (file, ...directories) =>
  directories.some((directory) => (file + path.sep).startsWith(directory + path.sep));
const unmapPath = (file) =>
  isInside(file, config.root) ? config.working_root + file.slice(config.root.length) : file;

function checkPath(name, isRead) {
  const absolute = path.resolve(name instanceof URL ? fileURLToPath(name) : name);
  const exists = fs.existsSync(absolute);
  const file = exists ? fs.realpathSync.native(absolute) : absolute;
  const isAllowed = file.split(path.sep).includes(".evalforge") || isInside(file, ...config.shared);
  if (isInside(file, config.working_root) && !isAllowed) abort("path", file);
  if (isRead && !exists) checkOmitted(() => unmapPath(file));
}

function checkOmitted(findPath) {
  try {
    const file = findPath();
    if (isInside(file, ...config.omitted) && fs.existsSync(file)) abort("build", file);
  } catch {} // The working tree lacks the module too.
}

let isProbing = false;
modules.registerHooks?.({
  resolve(specifier, context, resolveNext) {
    if (isProbing) return resolveNext(specifier, context);
    try {
      const result = resolveNext(specifier, context);
      if (result.url.startsWith("file:")) checkPath(new URL(result.url), true);
      return result;
    } catch (error) {
      isProbing = true;
      const findParent = () => pathToFileURL(unmapPath(fileURLToPath(context.parentURL))).href;
      checkOmitted(() => modules.createRequire(findParent()).resolve(unmapPath(specifier)));
      checkOmitted(() => unmapPath(fileURLToPath(error.url)));
      checkOmitted(() => fileURLToPath(resolveNext(specifier, { parentURL: findParent() }).url));
      isProbing = false;
      throw error;
    }
  },
});
if (process.argv[1] && path.isAbsolute(process.argv[1])) checkPath(process.argv[1], true);

function intercept(owner, name, check) {
  owner[name] = new Proxy(owner[name], {
    apply: (original, receiver, values) => (check(...values), original.apply(receiver, values)),
  });
}

for (const owner of [fs, fs.promises]) {
  for (const name of Object.keys(owner)) {
    if (!/^(open|(read|write|append)File)(Sync)?$/.test(name)) continue;
    intercept(owner, name, (file) => {
      if (typeof file === "string" || file?.protocol === "file:") {
        checkPath(file.href ? new URL(file.href) : file, name.startsWith("read"));
      }
    });
  }
}
intercept(net.Socket.prototype, "connect", (...values) => {
  const [options] = values.flat();
  const port = Number(options?.port ?? options);
  if (config.ports.includes(port)) abort("server", port);
});
modules.syncBuiltinESMExports();

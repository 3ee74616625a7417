// Joins a Lua script and the modules that it requires into the one text that Redis runs. Redis has no `require`.
//
// A module is a file that ends by returning a table. `require('lib.clock')` gives the table of lua/lib/clock.lua.
// Redis runs a script's whole text on every call, so the place of a `require` decides what it costs:
// - On a line with no indentation, it loads the module before the file that requires it starts.
// - On an indented line, it loads the module when that line is first reached, and costs nothing until then.
// Either way, a module runs at most once in a run of the script, and sees no other file's locals.

/** Goes ahead of every script, so that none can leave it out. It is plain text, not a module. */
const PRELUDE = 'lib.integer-arguments';

const REQUIRE = /\brequire\('([\w.-]+)'\)/g;

/** @typedef {(name: string) => string | undefined} ReadFile Gives a file's text by its module name, if it exists. */

/** @type {(name: string) => string} */
const pathOf = (name) => `lua/${name.replaceAll('.', '/')}.lua`;

/** The local that holds a module which is loaded at the start. @type {(name: string) => string} */
const localOf = (name) => `module_${name.replace(/\W/g, '_')}`;

/** A file's lines, without comments and blank lines. @type {(text: string) => string[]} */
const codeLines = (text) => text.split(/\r?\n/).filter((line) => !/^\s*(--|$)/.test(line));

/** @type {(lines: string[]) => string[]} */
const requiredIn = (lines) => lines.flatMap((line) => [...line.matchAll(REQUIRE)].map((match) => match[1]));

/** The names of the modules that a file requires. @type {(text: string) => string[]} */
export const requiredBy = (text) => requiredIn(codeLines(text));

/**
 * The lines of the script and of every module that it can reach. Each file comes after those that it requires.
 *
 * @type {(script: string, read: ReadFile) => Map<string, string[]>}
 */
function readFiles(script, read) {
  const files = new Map();

  /** @type {(name: string, requirers: string[]) => void} */
  function visit(name, requirers) {
    if (files.has(name)) return;
    const chain = [...requirers, name];
    if (requirers.includes(name)) throw new Error(`Modules require each other in a circle: ${chain.join(' -> ')}`);
    const text = read(name);
    if (text === undefined) throw new Error(`There is no ${pathOf(name)}: ${chain.join(' -> ')}`);

    const lines = codeLines(text);
    const malformed = lines.find((line) => /\brequire\s*[('"]/.test(line.replace(REQUIRE, '')));
    if (malformed) throw new Error(`${pathOf(name)} has "${malformed.trim()}". Write require('folder.name')`);
    if (!lines.some((line) => line.startsWith('return '))) throw new Error(`${pathOf(name)} must end with a return`);

    for (const required of requiredIn(lines)) visit(required, chain);
    files.set(name, lines);
  }

  visit(script, []);
  return files;
}

/**
 * The modules that every run of the script needs.
 *
 * @type {(script: string, files: Map<string, string[]>) => Set<string>}
 */
function alwaysNeeded(script, files) {
  const needed = new Set([script]);
  // A Set's loop also visits what is added during it.
  for (const name of needed) {
    const unindented = (files.get(name) ?? []).filter((line) => /^\S/.test(line));
    for (const required of requiredIn(unindented)) needed.add(required);
  }
  needed.delete(script);
  return needed;
}

/**
 * @param {string} script The script's name, written as for `require`.
 * @param {ReadFile} read
 * @returns {string} The text for Redis, with no comments, blank lines or indentation.
 */
export function bundleScript(script, read) {
  const files = readFiles(script, read);
  const needed = alwaysNeeded(script, files);
  const modules = [...files.keys()].filter((name) => name !== script);
  const eager = modules.filter((name) => needed.has(name));
  const lazy = modules.filter((name) => !needed.has(name));

  /** @type {(name: string) => string[]} */
  const codeOf = (name) =>
    (files.get(name) ?? []).map((line) =>
      line.replace(REQUIRE, (call, required) => (needed.has(required) ? localOf(required) : call)),
    );
  /** A module's code, which ends by assigning its table. @type {(name: string, target: string) => string[]} */
  const assigning = (name, target) => codeOf(name).map((line) => line.replace(/^return /, `${target} = `));

  const lines = codeLines(read(PRELUDE) ?? '');
  if (eager.length > 0) lines.push(`local ${eager.map(localOf).join(', ')}`);
  if (lazy.length > 0) {
    // One function holds them all, since defining a function takes time even if it is never called.
    lines.push('local loaded_modules', 'local function require(module_name)', 'loaded_modules = loaded_modules or {}');
    lines.push('if loaded_modules[module_name] then', 'return loaded_modules[module_name]');
    for (const name of lazy) {
      lines.push(`elseif module_name == '${name}' then`, ...assigning(name, 'loaded_modules[module_name]'));
    }
    lines.push('end', 'return loaded_modules[module_name]', 'end');
  }
  for (const name of eager) lines.push('do', ...assigning(name, localOf(name)), 'end');
  lines.push(...codeOf(script));
  return lines.map((line) => line.trim()).join('\n');
}

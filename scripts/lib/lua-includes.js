// Turns a Lua script and the files that it includes into the one text that Redis runs.

/** Goes ahead of every script, so that none can leave it out. */
const PRELUDE = 'lib/integer-arguments';

/**
 * Replaces each `--#include <name>` with that file, and drops comments, blank lines and indentation.
 *
 * A file is expanded once, where it is first included. An indented include is inside a Lua block, and the locals that
 * it defines end with that block. So it is an error to include one of its files again from outside it.
 *
 * @param {string} script The script's path under lua/, without `.lua`.
 * @param {(name: string) => string | undefined} read Gives a file's text, if there is such a file.
 * @returns {string}
 */
export function expandScript(script, read) {
  /** @type {string[]} */
  const inScope = [];
  /** @type {Set<string>} */
  const expanded = new Set();

  /** @type {(name: string, includer: string) => string[]} */
  function expand(name, includer) {
    if (inScope.includes(name)) return [];
    if (expanded.has(name)) {
      throw new Error(
        `${includer}.lua includes ${name}, which ${script}.lua has so far included only inside another block. ` +
          `Include ${name} ahead of both blocks, with no indentation.`,
      );
    }
    const text = read(name.replace('lib/', 'legacy/')) ?? read(name);
    if (text === undefined) throw new Error(`${includer}.lua includes ${name}, and there is no lua/${name}.lua`);
    expanded.add(name);
    inScope.push(name);
    /** The blocks of this file that have includes, innermost last. @type {{ indent: number, outerScope: number }[]} */
    const blocks = [];
    /** @type {(indent: number) => void} */
    const endBlocksDeeperThan = (indent) => {
      const first = blocks.findIndex((block) => block.indent > indent);
      if (first >= 0) inScope.length = blocks.splice(first)[0].outerScope;
    };
    const lines = text.split('\n').flatMap((line) => {
      const [code, indent] = [line.trim(), line.search(/\S/)];
      if (code === '' || /^--(?!#)/.test(code)) return [];
      endBlocksDeeperThan(indent);
      if (!code.startsWith('--#')) return [code];
      const included = /^--#include\s+(\S+)$/.exec(code)?.[1];
      if (!included) throw new Error(`${name}.lua has "${code}", which is not of the form "--#include <name>"`);
      blocks.push({ indent, outerScope: inScope.length });
      return expand(included, name);
    });
    endBlocksDeeperThan(0);
    return lines;
  }

  return [...expand(PRELUDE, script), ...expand(script, script)].join('\n');
}

// The overview's cards for attachments, and for the pictures that the agent handed back.

import { artefactBase64 } from "../api/calls.js";
import { h } from "../ui/dom.js";
import { card } from "../ui/widgets.js";

/** SVG is not shown, since it can hold scripts. */
const PICTURE = /^pictures\/|^attachments\/.*\.(png|jpe?g|gif|webp)$/i;

/**
 * Returns a function that gives a task's cards. It fetches each picture once for each commit of the task.
 * @returns {(task: Task) => Promise<(Node | false)[]>}
 */
export function fileCards() {
  /** @type {Map<string, {commit?: string, content?: string}>} */
  const fetched = new Map();
  return async (task) => {
    const commit = task.change?.commit;
    /** @param {string} name */
    const figure = async (name) => {
      if (PICTURE.test(name) && (!fetched.has(name) || fetched.get(name)?.commit !== commit)) {
        fetched.set(name, { commit, content: await artefactBase64(task, name) });
      }
      const [content, shown] = [fetched.get(name)?.content, name.slice(name.indexOf("/") + 1)];
      // A browser tells the kinds of picture apart by their bytes.
      const picture = content && h("img", { src: `data:image/png;base64,${content}`, alt: shown });
      return h("figure", "file", picture, h("figcaption", "mono", shown));
    };
    /** @param {string} prefix */
    const figures = (prefix) => Promise.all(task.artefacts.filter((name) => name.startsWith(prefix)).map(figure));
    const [attachments, pictures] = await Promise.all([figures("attachments/"), figures("pictures/")]);
    const missing = task.missingAttachments.map((line) => h("p", "muted", `Not attached: ${line}`));
    return [
      attachments.length + missing.length > 0 && card("Attachments", attachments, missing),
      pictures.length > 0 && card("Pictures from the agent", pictures),
    ];
  };
}

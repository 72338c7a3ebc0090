import { printable } from '../../model/text.ts';
import { formatDollars } from '../money.ts';

/** Text that is already HTML. */
export interface Markup {
  readonly markup: string;
}

type Part = string | number | Markup | false | undefined | Part[];

function render(part: Part): string {
  if (Array.isArray(part)) return part.map(render).join('');
  if (part === undefined || part === false) return '';
  if (typeof part === 'object') return part.markup;
  return String(part).replace(/[&<>"']/g, (character) => `&#${character.charCodeAt(0)};`);
}

/** Escapes every value that is not itself `Markup`. */
export function html(strings: TemplateStringsArray, ...parts: Part[]): Markup {
  return { markup: String.raw({ raw: strings }, ...parts.map(render)) };
}

/** Without a `<`, no text can end the element or open a comment in it. */
function jsonElement(value: unknown): Markup {
  return { markup: `<script type="application/json">${JSON.stringify(value).replaceAll('<', '\\u003c')}</script>` };
}

/** What report-page.js draws. It puts every string into the page as text. */
export interface Cell {
  text: string;
  /** A second, smaller line. */
  note?: string;
  /** Sorts in place of the text. `null` comes last in either direction. */
  order?: number | null;
  /** The class of a label with a shape of its own. */
  mark?: string;
  /** A bar's length, from 0 to 1. */
  share?: number;
  /** The text filters this column of the fleet. */
  filters?: string;
  /** Each verdict with its start in seconds before the report, oldest first, and the end of the last. */
  timeline?: { changes: [number, string][]; end: number };
}

export interface Row {
  cells: (Cell | string)[];
  /** Labelled lines that the first cell opens. */
  details?: [label: string, text: string][];
}

export interface Column {
  title: string;
  /** Right-aligned, and sorted with the largest first. */
  amount?: true;
  /** It gets a menu of its values. */
  menu?: true;
  unsorted?: true;
  /** On a phone it takes the whole width. */
  wide?: true;
}

export interface Listing {
  id: string;
  title: string;
  about?: string;
  columns: Column[];
  rows: Row[];
  /** The column that the rows come sorted by, if one does. */
  sortedBy?: number;
  pageSize: number;
  searchable?: true;
  controls?: Markup;
  legend?: Markup;
  whenEmpty: string;
}

export function dollarsCell(amount: number | undefined, note?: string): Cell {
  return { text: formatDollars(amount, { withCents: true }), order: amount ?? null, note };
}

/** For an amount that does not apply, as against one that is unknown. */
export const NO_AMOUNT: Cell = { text: '', order: null };

/** The frame of a table, and its rows as data. Only a page of them is ever in the document, however many there are. */
export function listing(table: Listing): Markup {
  const { id, title, about, rows, whenEmpty } = table;
  return html`<section id="${id}" aria-labelledby="${id}-title">
    <h2 id="${id}-title" tabindex="-1">${title}</h2>
    ${about && html`<p class="about">${about}</p>`}
    ${rows.length === 0 ? html`<p class="empty">${whenEmpty}</p>` : frame(table)}
  </section>`;
}

function frame({ id, title, columns, rows, sortedBy, pageSize, searchable, controls, legend }: Listing): Markup {
  const menus = columns.map(
    (column, index) =>
      column.menu &&
      html`<div>
        <label for="${id}-${index}">${column.title}</label>
        <select id="${id}-${index}" name="${column.title}" data-column="${index}">
          <option value="">All</option>
        </select>
      </div>`,
  );
  const filters = html`<form role="search" aria-label="Filter: ${title}" autocomplete="off">
    <div class="search"><label for="${id}-words">Search</label><input id="${id}-words" type="search" /></div>
    ${menus} ${controls}
    <button type="reset">Clear</button>
  </form>`;
  const headers = columns.map(
    ({ title: name, amount, unsorted }) =>
      html`<th role="columnheader" scope="col" class="${amount && 'amount'}">
        ${unsorted ? html`<span>${name}</span>` : html`<button type="button">${name}</button>`}
      </th>`,
  );
  // The roles are spelt out because some browsers drop them from a table that a phone lays out as cards.
  return html`${searchable && filters} ${legend}
    <table role="table" aria-labelledby="${id}-title">
      <thead role="rowgroup">
        <tr role="row">
          ${headers}
        </tr>
      </thead>
      <tbody role="rowgroup"></tbody>
    </table>
    <div class="pager">
      <p role="status"></p>
      <button type="button" data-turn="-1">Previous</button>
      <button type="button" data-turn="1">Next</button>
    </div>
    ${jsonElement({ columns, rows: rows.map(printableRow), sortedBy, pageSize })}`;
}

/** A bidirectional control in a name could make it read as another. */
function printableRow({ cells, details }: Row): Row {
  return {
    cells: cells.map((cell) =>
      typeof cell === 'string'
        ? printable(cell)
        : { ...cell, text: printable(cell.text), note: cell.note ? printable(cell.note) : undefined },
    ),
    details: details?.map(([label, text]) => [label, printable(text)]),
  };
}

// Charts of traffic: which lines each kind of policy has, and how they are drawn.
import type { JSX } from 'preact';
import { useEffect, useRef, useState } from 'preact/hooks';
import uPlot from 'uplot';
import { rate } from '../../../describe/format.js';
import type { Kind } from '../../../describe/status.js';
import type { Row } from '../data/catalog.js';
import { useWatch } from '../data/hooks.js';
import { type Rates, sumOf, type Traffic } from '../data/traffic.js';
import { timeOfDay } from '../time.js';

interface Series {
  label: string;
  counter: string;
  /** The name of a colour in the style sheet. */
  colour: 'passed' | 'failed' | 'refused' | 'shadow';
  /** Left out of a chart while it is zero throughout. */
  rare?: true;
  /** Drawn dashed and unfilled, so that it still shows when another line lies on it. */
  bound?: true;
}

const REFUSALS: Series[] = [
  { label: 'Refused', counter: 'refused', colour: 'refused' },
  { label: 'Would be refused', counter: 'shadowRefused', colour: 'shadow', rare: true },
];

const CAP_SERIES: Series[] = [
  { label: 'Cap', counter: 'limit', colour: 'shadow', bound: true },
  { label: 'Held', counter: 'active', colour: 'passed' },
];

/** What each kind's charts and columns show. */
export const SERIES: Record<Kind, Series[]> = {
  breaker: [
    { label: 'Succeeded', counter: 'successes', colour: 'passed' },
    { label: 'Failed', counter: 'failures', colour: 'failed' },
    ...REFUSALS,
  ],
  limiter: [{ label: 'Allowed', counter: 'allowed', colour: 'passed' }, ...REFUSALS],
  bulkhead: [
    { label: 'Granted', counter: 'granted', colour: 'passed' },
    ...REFUSALS,
    { label: 'Leases lost', counter: 'leasesLost', colour: 'failed', rare: true },
  ],
};

const MIN_SPAN_MS = 60_000;
const TICKS_MS = [10, 15, 30, 60, 120, 300].map((seconds) => seconds * 1000);

interface Point {
  at: number;
  /** By each series' `counter`. */
  values: Record<string, number>;
}

const occurs = (points: Point[], counter: string): boolean => points.some(({ values }) => values[counter]);

/** Read at each draw, so that a chart follows the theme. */
const colour =
  (name: string, alpha = '') =>
  (): string =>
    getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim().concat(alpha);

function optionsFor(
  series: Series[],
  onCursor: (index: number | undefined) => void,
): Omit<uPlot.Options, 'width' | 'height'> {
  const axis: uPlot.Axis = {
    stroke: colour('muted'),
    font: '11px Inter, system-ui, sans-serif',
    ticks: { show: false },
  };
  return {
    ms: 1,
    padding: [8, 22, 0, 0],
    legend: { show: false },
    cursor: { y: false, drag: { x: false, y: false }, points: { show: false } },
    scales: {
      x: { range: (_, first, last) => [Math.min(first, last - MIN_SPAN_MS), last] },
      y: { range: (_, _min, max) => [0, Math.max(1, max * 1.15)] },
    },
    axes: [
      { ...axis, size: 22, space: 90, incrs: TICKS_MS, grid: { show: false }, values: (_, at) => at.map(timeOfDay) },
      { ...axis, size: 40, space: 26, grid: { stroke: colour('line'), width: 1 }, values: (_, at) => at.map(rate) },
    ],
    series: [
      {},
      ...series.map((one) => ({
        stroke: colour(one.colour),
        ...(one.bound ? { width: 3, dash: [8, 6] } : { width: 1.5, fill: colour(one.colour, '14') }),
        points: { show: false },
      })),
    ],
    hooks: { setCursor: [({ cursor }) => onCursor(cursor.idx ?? undefined)] },
  };
}

/** The legend gives the latest figures, or those under the pointer. */
function Plot({ series, points, unit }: { series: Series[]; points: Point[]; unit: string }): JSX.Element {
  const frame = useRef<HTMLDivElement>(null);
  const [plot, setPlot] = useState<uPlot>();
  const [pointed, setPointed] = useState<number>();

  useEffect(() => {
    const element = frame.current as HTMLDivElement;
    const size = (): { width: number; height: number } => ({
      width: element.clientWidth,
      height: element.clientHeight,
    });
    const created = new uPlot({ ...optionsFor(series, setPointed), ...size() }, undefined, element);
    const observer = new ResizeObserver(() => created.setSize(size()));
    observer.observe(element);
    setPlot(created);
    return () => {
      observer.disconnect();
      created.destroy();
    };
  }, [series.map(({ counter }) => counter).join()]);

  useEffect(() => {
    const columns = series.map(({ counter }, index) => {
      // A line of zeros for failures or refusals would colour the axis, as though there were some.
      const drawn = index === 0 || occurs(points, counter);
      return points.map((point) => (drawn ? (point.values[counter] ?? 0) : null));
    });
    if (points.length > 0 && plot?.series.length === series.length + 1)
      plot.setData([points.map(({ at }) => at), ...columns]);
  }, [plot, points.at(-1)?.at]);

  const shown = points.at(pointed ?? -1);
  return (
    <figure class="chart">
      <figcaption>
        {series.map(({ label, counter, colour }) => (
          <span key={counter} class={`key ${colour}`}>
            {label} <b>{rate(shown?.values[counter])}</b>
          </span>
        ))}
        <span class="muted unit">{shown && pointed !== undefined ? timeOfDay(shown.at) : unit}</span>
      </figcaption>
      <div ref={frame} class="plot" aria-hidden="true" />
      {points.length < 2 && <p class="measuring">Measuring…</p>}
    </figure>
  );
}

const SPARK = { width: 96, height: 22, spanMs: 60_000 };

/** Calls a second since the page was opened. */
export function Chart({ row: { kind, info, traffic } }: { row: Row }): JSX.Element {
  useWatch(kind, info.name);
  const points = traffic.rates.map(({ at, perSecond }) => ({ at, values: perSecond }));
  const series = SERIES[kind].filter(({ rare, counter }) => !rare || occurs(points, counter));
  return <Plot series={series} points={points} unit="calls/s" />;
}

/** An adaptive cap, and how much of it was used. */
export function CapChart({ traffic }: { traffic: Traffic }): JSX.Element {
  const points = traffic.rates.map(({ at, levels }) => ({ at, values: levels }));
  return <Plot series={CAP_SERIES} points={points} unit="permits" />;
}

/** The last minute of a chart, small enough for a table. */
export function Sparkline({ row: { kind, info, traffic } }: { row: Row }): JSX.Element {
  useWatch(kind, info.name);
  const { width, height, spanMs } = SPARK;
  const recent = traffic.rates.filter(({ at }) => info.now - at <= spanMs);
  const peaks = SERIES[kind].map(({ counter }) => Math.max(0, ...recent.map((point) => sumOf(point, [counter]))));
  const top = 1.1 * Math.max(1, ...peaks);
  const place = (point: Rates, counter: string): string =>
    `${width * (1 - (info.now - point.at) / spanMs)},${(height - 1) * (1 - sumOf(point, [counter]) / top)}`;
  return (
    <svg class="spark" width={width} height={height} aria-hidden="true">
      {SERIES[kind].map(
        ({ counter, colour }, index) =>
          peaks[index] !== 0 && (
            <polyline key={counter} class={colour} points={recent.map((point) => place(point, counter)).join(' ')} />
          ),
      )}
    </svg>
  );
}

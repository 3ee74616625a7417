import type { JSX } from 'preact';
import { useEffect, useRef, useState } from 'preact/hooks';
import uPlot from 'uplot';
import type { Row } from '../data/catalog.js';
import { useWatch } from '../data/hooks.js';
import { type Rates, sumOf } from '../data/traffic.js';
import { clockTime, rate } from '../model/format.js';
import { SERIES, type Series } from '../model/series.js';

const MIN_SPAN_MS = 60_000;
const TICKS_MS = [10, 15, 30, 60, 120, 300].map((seconds) => seconds * 1000);
const SPARK = { width: 96, height: 22, spanMs: 60_000 };

const occurs = (rates: Rates[], counter: string): boolean => rates.some(({ perSecond }) => perSecond[counter]);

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
      { ...axis, size: 22, space: 90, incrs: TICKS_MS, grid: { show: false }, values: (_, at) => at.map(clockTime) },
      { ...axis, size: 40, space: 26, grid: { stroke: colour('line'), width: 1 }, values: (_, at) => at.map(rate) },
    ],
    series: [
      {},
      ...series.map((one) => ({
        stroke: colour(one.colour),
        fill: colour(one.colour, '14'),
        width: 1.5,
        points: { show: false },
      })),
    ],
    hooks: { setCursor: [({ cursor }) => onCursor(cursor.idx ?? undefined)] },
  };
}

/** Calls a second since the page was opened. The legend gives the latest figures, or those under the pointer. */
export function Chart({ row: { kind, info, traffic } }: { row: Row }): JSX.Element {
  useWatch(kind, info.name);
  const { rates } = traffic;
  const frame = useRef<HTMLDivElement>(null);
  const [plot, setPlot] = useState<uPlot>();
  const [pointed, setPointed] = useState<number>();
  const series = SERIES[kind].filter(({ rare, counter }) => !rare || occurs(rates, counter));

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
      const drawn = index === 0 || occurs(rates, counter);
      return rates.map((point) => (drawn ? sumOf(point, [counter]) : null));
    });
    if (rates.length > 0 && plot?.series.length === series.length + 1)
      plot.setData([rates.map(({ at }) => at), ...columns]);
  }, [plot, info]);

  const shown = rates.at(pointed ?? -1);
  return (
    <figure class="chart">
      <figcaption>
        {series.map(({ label, counter, colour }) => (
          <span key={counter} class={`key ${colour}`}>
            {label} <b>{rate(shown?.perSecond[counter])}</b>
          </span>
        ))}
        <span class="muted unit">{shown && pointed !== undefined ? clockTime(shown.at) : 'calls/s'}</span>
      </figcaption>
      <div ref={frame} class="plot" aria-hidden="true" />
      {rates.length < 2 && <p class="measuring">Measuring…</p>}
    </figure>
  );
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

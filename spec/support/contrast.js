// Each text of the tab whose contrast is under the 4.5 to 1 of WCAG, with its ratio.
(() => {
  const canvas = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
  const paint = (colour, opacity = 1) => {
    Object.assign(canvas, { fillStyle: colour, globalAlpha: opacity }).fillRect(0, 0, 1, 1);
    const [r, g, b] = [...canvas.getImageData(0, 0, 1, 1).data].map((c) => (c /= 255) <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4);
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  };
  const hasText = (element) => [...element.childNodes].some((node) => node.nodeType === Node.TEXT_NODE && node.data.trim());
  return [...document.querySelectorAll(".oxide *")].filter((it) => hasText(it) && it.checkVisibility()).flatMap((element) => {
    const styles = [];
    for (let each = element; each; each = each.parentElement) styles.unshift(getComputedStyle(each));
    const behind = ["#fff", ...styles.map((style) => style.backgroundColor)].map((colour) => paint(colour)).pop();
    const text = paint(styles.at(-1).color, styles.reduce((opacity, style) => opacity * style.opacity, 1));
    const ratio = Math.max(text / behind, behind / text);
    return ratio < 4.5 ? [`${element.tagName} ${element.innerText.slice(0, 20)}: ${ratio.toFixed(1)}`] : [];
  }).slice(0, 5);
})()

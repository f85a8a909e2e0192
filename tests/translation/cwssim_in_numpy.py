"""CW-SSIM as it is usually written, with FFTs: what ours is checked and timed against."""

import numpy as np
from scipy.signal import convolve2d


def cwssim_in_numpy(a, b, levels=4, orientations=8):
    greys = [np.round(image @ [0.299, 0.587, 0.114]) for image in (a, b)]
    y, x = np.meshgrid(*(2 * np.fft.fftshift(np.fft.fftfreq(n)) for n in a.shape[:2]), indexing="ij", sparse=True)
    spectra = [np.fft.fftshift(np.fft.fft2(grey)) for grey in greys]
    for _ in range(levels - 1):
        rows, columns = (slice(n // 2 - (n + 1) // 4, n // 2 - (n + 1) // 4 + (n + 1) // 2) for n in spectra[0].shape)
        spectra, y, x = [spectrum[rows, columns] for spectrum in spectra], y[rows], x[:, columns]
    t = np.log2(np.hypot(y, x) + 1e-12) + levels
    radial, window, scores = np.where(abs(t) < 1, np.cos(np.pi * t / 2), 0), np.ones((7, 7)), []
    for turn in np.pi * np.arange(orientations) / orientations:
        mask = radial * np.maximum(np.cos(np.arctan2(y, x) - turn), 0) ** (orientations - 1)
        one, other = (np.fft.ifft2(np.fft.ifftshift(spectrum * mask)) for spectrum in spectra)
        shared = 2 * abs(convolve2d(one * other.conj(), window, "valid"))
        scores.append(shared / convolve2d(abs(one) ** 2 + abs(other) ** 2, window, "valid"))
    down, across = (np.arange(n) - (n - 1) / 2 for n in scores[0].shape)
    weights = np.exp(-(down[:, None] ** 2 + across**2) / (2 * (len(one) / 4) ** 2))
    return np.average(np.mean(scores, axis=0), weights=weights)

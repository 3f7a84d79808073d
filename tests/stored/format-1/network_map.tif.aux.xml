<PAMDataset>
  <PAMRasterBand band="1">
    <Description>class</Description>
    <CategoryNames>
      <Category></Category>
      <Category>Oak</Category>
      <Category>소나무</Category>
      <Category></Category>
      <Category></Category>
      <Category></Category>
      <Category></Category>
      <Category>Field</Category>
    </CategoryNames>
  </PAMRasterBand>
</PAMDataset>
